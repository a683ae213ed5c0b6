"""The words that metrics are named with. `names.py` reads a name by them.

An entry is one word in lower case, or up to three written together: `exactmatch` is found in `eval_exact_match`.
Digits at its end are ignored, so `rouge` is found in `rouge2`.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SPLITS = {"train": "train", "training": "train", "trn": "train", "test": "test"}
SPLITS |= dict.fromkeys(["val", "valid", "validation", "eval", "evaluation", "dev"], "val")
CADENCE = _words("epoch step batch log")
SYNONYMS = {"acc": "accuracy", "err": "error", "ppl": "perplexity", "prec": "precision"}

# What training minimises.
LOSSES = _words("""
    loss losses nll crossentropy xent logloss mse mae rmse perplexity ppl bce ce cost hinge huber squarederror
    absoluteerror
""")
# Of those, the ones that also state a regression's result.
REGRESSION_ERRORS = _words("mae rmse absoluteerror rootmean")
LIKELIHOOD_LOSSES = _words("bpc bpb bpd bitsperdim bitsperbyte bitsperchar bitspercharacter nelbo nlpd")

# Scores, by field. Within LOWER and within HIGHER the order means nothing.
LOWER = (
    _words("error err errors mape smape wape mase msle rmsle nrmse nmse rrmse medae crps brier ece misclassification")
    | _words("fpr fnr falsepositive falsepositives falsenegative falsenegatives regret")
    | _words("wer cer eer der mcd mindcf ter editdistance levenshtein")  # speech and text
    | _words("fid kid fvd fad sfid lpips dists niqe brisque frechet")  # generated images, video and sound
    | _words("epe absrel sqrel silog chamfer hausdorff hd95 assd mpjpe nme ade fde minade minfde")  # geometry
    | _words("rmsd rell2 relativel2 daviesbouldin")  # science and clustering
)
HIGHER = (
    _words("accuracy accuracies acc top1 top5 prec precision recall sensitivity specificity tpr f1 fbeta fscore")
    | _words("fmeasure auc auroc auprc aupr rocauc prauc mcc matthews kappa qwk score")  # classification
    | _words("r2 rsquared pearson pearsonr spearman spearmanr kendall cindex concordance")
    | _words("explainedvariance explainedvar")
    | _words("map ap apm aps apl iou miou jaccard dice dsc pq macc aacc mdice mota idf1 hota pck pckh oks nds fitness")
    | _words("psnr ssim msssim vmaf inceptionscore clipscore")  # image quality
    | _words("bleu sacrebleu rouge rougel rougelsum meteor chrf cider bertscore bleurt exactmatch em uas")
    | _words("passat winrate mmlu hellaswag")  # language
    | _words("pesq stoi estoi sdr sisdr sisdri sisnr sisnri utmos dnsmos")  # speech
    | _words("ndcg mrr hitrate hitratio hitsat hrat")  # ranking
    | _words("reward rewards rew eprewmean return returns successrate success")  # reinforcement learning
    | _words("lddt plddt gdt tmscore nmi ari silhouette loglikelihood")  # science, clustering and density models
)

# These end at 1, or at 100 in percent.
SHARES = _words("""
    accuracy acc top1 top5 prec precision recall sensitivity specificity tpr f1 fbeta fscore fmeasure auc auroc auprc
    aupr rocauc prauc mcc kappa qwk r2 pearson pearsonr spearman spearmanr cindex map ap iou miou jaccard dice dsc macc
    aacc mdice ssim msssim exactmatch ndcg mrr successrate
""")
# Many a `*_score` is a distance or an error, so a log's hint at the direction counts for more than these words.
VAGUE = _words("score fitness")

# Which score speaks for a task, the most telling first. Those not listed come at "*".
PREFERRED = (
    _words("reward rewards rew eprewmean return returns"),
    _words("map ap nds pq hota"),
    _words("miou"),
    _words("dice mdice dsc iou jaccard"),
    _words("fid fvd fad wer exactmatch em bleu sacrebleu rougel psnr ndcg passat successrate"),
    _words("overallf1"),  # seqeval's, beside which the accuracy mostly counts the tokens of no entity
    _words("accuracy acc top1"),
    _words("f1 fscore auc auroc rocauc rouge cer rmse"),
    _words("*"),
    VAGUE,
    _words("prec precision recall sensitivity specificity tpr fpr fnr"),
)
LENIENT = _words("top5 acc5 accat5 topk")  # after all of those
LIKE_ACCURACY = _words("precat1 averageprecision")  # no mere precision: old ImageNet scripts' top 1, and AP spelled out
# These take a pass over a whole data set or whole episodes, so they are results even where the name has no "val".
OF_EVALUATIONS = PREFERRED[0] | PREFERRED[1] | _words("fid kid fvd fad inceptionscore bleu sacrebleu passat")
OF_EVALUATIONS |= _words("successrate winrate exactmatch rouge rougel cider mmlu hellaswag")
# They have a direction, but show how one part of a model or of its objective is doing.
DIAGNOSTICS = _words("""
    classerror cardinalityerror falsepositive falsepositives falsenegative falsenegatives explainedvariance
    explainedvar tderror chosen rejected margins rcnn rpn aux unscaled disc discriminator
""")

# The headline of a run that our collectors recorded is chosen among these first, so that it never moves as the lists
# above grow. Do not add to it.
SETTLED = LOSSES | _words("""
    error err wer cer fid mape msle bpc bpb brier accuracy acc prec precision recall f1 auc auroc auprc iou miou dice
    bleu rouge reward return score map psnr ssim r2 ndcg mrr top1 top5
""")

# What a run spends.
COSTS = _words("duration time runtime latency seconds memory energy")
# With one of these, an energy or a time is what the model predicts, as in `energy_mae`.
PREDICTION_ERRORS = _words("mae rmse mse absoluteerror squarederror")
# As a name's last word, these make it something about a metric, as in `loss_scale` or `reward_std`.
ABOUT_A_METRIC = _words("""
    scale scaler std stddev stdev stderr var variance weight coeff coef lambda threshold count len length
""")
# These hold the word of a score, and are none.
LOOK_ALIKES = _words("gradacc accsteps mixedprecision featuremap attentionmap attnmap anomalyscore zscore")
EXTREMES = _words("max min best worst maximum minimum highest lowest")
NOT_EXTREMES = _words("minade minfde mindcf")
# Settings, counters and gauges: never what a run is judged by.
SCHEDULES = _words("lr learningrate momentum weightdecay wd epsilon")
GAUGES = _words("""
    timestamp iteration iterations iter timesteps episodes epoch step steps eta fps flos flops mfu norm num
    parameters params tokens samples updates
""")
MACHINE_PREFIXES = ("system/", "system.", "sys/", "_wandb/", "_runtime", "_timestamp")
# They do not make a metric a special case of another: `charts/mean_episode_return` is the return.
FILLERS = _words("""
    total overall mean avg average running smoothed metrics metric charts rollout episode episodic ep printed all
    sparse categorical binary
""")

TERMS = frozenset().union(
    *(LOSSES, REGRESSION_ERRORS, LIKELIHOOD_LOSSES, LOWER, HIGHER, LENIENT, LIKE_ACCURACY, DIAGNOSTICS),
    *(COSTS, PREDICTION_ERRORS, LOOK_ALIKES, EXTREMES, SCHEDULES, GAUGES, *PREFERRED),
)
