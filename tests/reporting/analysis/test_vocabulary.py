"""Names as tools and papers of many fields spell them, and the direction that each gets."""

import pytest

from reporting.model.names import meaning, measure

HIGHER = {
    "vision": """
        metrics/mAP50-95(B) metrics/mAP_0.5:0.95 metrics/precision(B) bbox/AP bbox/AP50 segm/APm bbox/AP-person
        coco/bbox_mAP_s test_acc1 Acc@5 accuracy/top1 eval_top5 mIoU aAcc mAcc val_mDice val_jaccard_index mean_io_u
        panoptic_seg/PQ NDS MOTA IDF1 HOTA PCKh@0.5 val_dice_coefficient fitness val/MulticlassAccuracy val_fscore
        average_precision valmAP val_BinaryAUROC
    """,
    "language": """
        exact_match eval_exact_match eval/em eval_f1 eval_sacrebleu BLEU-4 rouge2 eval_rougeLsum METEOR CIDEr chrF++
        bertscore_f1 eval_matthews_correlation eval_pearson eval_spearmanr pass@1 pass_at_10 acc_norm hellaswag mmlu
        win_rate UAS mean_token_accuracy rewards/accuracies eval_combined_score
    """,
    "speech": "pesq val_stoi si_sdr SI-SNRi val/sdr utmos",
    "ranking": "ndcg@10 MRR hits@10 hit_rate HR@10 Recall@20 map@100",
    "reinforcement": """
        rollout/ep_rew_mean eval/mean_reward charts/episodic_return env_runners/episode_return_mean eprewmean
        AverageReturn rollout/success_rate Train/mean_reward eval/is_success train/explained_variance
        episode_reward_max r
    """,
    "generative": "psnr val/ssim ms_ssim inception_score clip_score vmaf log_likelihood",
    "science": """
        val_r2 r_squared roc_auc PR-AUC val_mcc cohen_kappa qwk c_index sensitivity specificity lDDT val/plddt
        tm_score gdt_ts NMI ARI silhouette kendall_tau neg_mean_squared_error balanced_accuracy
    """,
}
LOWER = {
    "vision": """
        val/box_loss loss_rpn_cls top1_err error_rate val_epe abs_rel sq_rel silog chamfer_distance hd95 MPJPE NME
        minADE min_fde fast_rcnn/false_negative hausdorff_95
    """,
    "language": "eval_loss valid_ppl perplexity bpc val_bpb nll_loss bits_per_byte edit_distance TER lm_loss",
    "speech": "eval_wer valid/cer EER minDCF DER mcd ctc_loss mel_loss",
    "reinforcement": "train/value_loss losses/policy_loss td_error regret",
    "generative": "lpips val/LPIPS_alex fid50k_full FID-10k kid_mean FVD fad niqe bpd bits_per_dim neg_log_likelihood",
    "science": """
        val_mae root_mean_squared_error RMSE val_mape smape MASE rmsle nrmse crps ECE brier_score val/energy_mae
        forces_rmse rmsd rel_l2 eval_error log_loss fpr val_multi_step_mse
    """,
}
UNKNOWN = """
    lr lr/pg0 x/lr1 learning_rate momentum weight_decay grad_norm loss_scale loss_grad_norm epoch global_step
    n_parameters total_flos entropy train/approx_kl kl clip_fraction train/clip_range train/std rollout/ep_len_mean
    episode_len_mean epsilon alpha beta temperature gamma tau reward_std std_reward return_std val_loss_var
    kl_coeff entropy_coef reward_scale loss_weight q_value value advantage logps/chosen logits/rejected
    completion_length eval_gen_len num_tokens num_errors roi_head/num_fg_samples rpn/num_pos_anchors sparsity
    compression_ratio ema_decay embedding_norm mapping_lr heatmap_sigma capacity appearance gap overlap kidney
    accumulation acceptance glossary terminal derivative fade_in score_threshold is l t x foo metric objective
    system/cpu_utilization_percentage system/disk_errors _timestamp queue_size
"""


@pytest.mark.parametrize(
    ("direction", "names"),
    [pytest.param("max", names, id=f"{field}-max") for field, names in HIGHER.items()]
    + [pytest.param("min", names, id=f"{field}-min") for field, names in LOWER.items()],
)
def test_a_score_or_a_loss_has_its_direction(direction, names):
    found = {name: (meaning(name).direction, meaning(name).is_quality) for name in names.split()}
    assert found == dict.fromkeys(names.split(), (direction, True))


def test_other_names_stay_unknown():
    assert [name for name in UNKNOWN.split() if meaning(name).direction] == []


@pytest.mark.parametrize("name", ["eval_runtime", "data_time", "gpu_energy", "system/disk_errors", "tokens_per_sec"])
def test_costs_and_readings_say_nothing_of_the_model(name):
    assert not meaning(name).is_quality


def test_two_releases_of_yolo_log_one_metric():
    assert measure("metrics/mAP50-95(B)") == measure("metrics/mAP_0.5:0.95")
    assert len({measure(f"metrics/mAP{end}") for end in ("50-95(B)", "50-95(M)", "50(B)")}) == 3
