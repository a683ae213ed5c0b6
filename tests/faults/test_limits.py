"""Values past the limits of docs/format.md, logged at every step under a cap on memory and CPU time."""

import pytest

from reporting import load_run

from ..helpers import documents, values

CAPPED = """
    import dataclasses, functools, resource
    from collectors import Run, TrackingClient
    {setup}
    with open("/proc/self/statm") as file:
        data = int(file.read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (data + 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 60,) * 2)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100 * 2**20,) * 2)
"""

REFUSED = {
    "contains itself": "value = {}; value['a'] = value['b'] = value",
    "list contains itself": "value = []; value += [value, value]",
    "doubles at each level": "value = functools.reduce(lambda inner, _: [inner, inner], range(30), [])",
    "dict doubles at each level": "value = functools.reduce(lambda inner, _: dict(a=inner, b=inner), range(30), {})",
    "too many items": "value = [0.5] * 1_000_001",
    "too much text": "value = 'x' * (2**24 + 1)",
    "too long an integer": "value = 2**14_001",
}


@pytest.mark.parametrize("setup", REFUSED.values(), ids=list(REFUSED))
def test_a_value_past_a_limit_is_refused_and_its_neighbours_are_kept(programs, folder, setup):
    source = """
    client = TrackingClient(folder + "/logs.json")
    for call in (lambda: client.log_metric("bad", value), lambda: Run(folder, {"bad": value})):
        try:
            call()
        except ValueError as error:
            print(error)
    with Run(folder, system=False) as run:
        for n in range(2000):
            run.log({"loss": n, "bad": value})
    """
    result = programs.run(CAPPED.format(setup=setup) + source)
    assert result.stdout.count("cannot") == 2
    assert (result.stderr.count("Warning"), result.stderr.count("'bad'")) == (1, 1)
    assert values(load_run(folder), "loss") == list(range(2000))
    assert (folder / "logs.json").stat().st_size < 200_000


def test_huge_arrays_and_a_whole_model_become_short_text(programs, folder):
    setup = "import numpy, torch; numpy.set_printoptions(threshold=sys.maxsize)"
    source = """
    model = torch.nn.Sequential(*[torch.nn.Linear(n + 1, 1) for n in range(200)])
    array, tensor = numpy.broadcast_to(0.5, (10**5, 10**5)), torch.zeros(1).expand(*[2] * 30)
    TrackingClient(folder + "/logs.json").log_metric("all", [model, array, tensor, model.state_dict()])
    with Run(folder, {"model": model}, system=False) as run:
        for n in range(500):
            run.log({"loss": n, "model": model, "array": array, "tensor": tensor})
    """
    programs.run(CAPPED.format(setup=setup) + source)
    run = load_run(folder)
    assert (values(run, "loss"), run.texts["array"]) == (list(range(500)), "<ndarray of shape (100000, 100000)>")
    assert len(run.params["model"]) == 10_001
    assert (folder / "logs.json").stat().st_size < 6_000_000


@pytest.mark.parametrize(
    "setup",
    ["value = 'x' * 10**6", "value = type('Model', (), {'__str__': lambda _: 'layer ' * 2000})()"],
    ids=["text", "object"],
)
def test_a_bulky_value_at_every_step_does_not_fill_the_disk(programs, folder, setup):
    source = """
    with Run(folder, system=False) as run:
        for n in range(10_000):
            run.log({"loss": n, "bulky": value})
            n % 10 or n > 4000 or run.flush()
    """
    result = programs.run(CAPPED.format(setup=setup) + source)
    assert (result.stderr.count("Warning"), result.stderr.count("'bulky'")) == (1, 1)
    assert values(load_run(folder), "loss") == list(range(10_000))
    assert (folder / "logs.json").stat().st_size < 40_000_000


def test_an_oversize_record_costs_only_the_value_at_fault(programs, folder):
    source = """
    with Run(folder, system=False) as run:
        run.log({"loss": 1, "escaped": "\\0" * 3_000_000})
        run.log_params({"first": "\\0" * 1_500_000})
        run.log_params({"second": "\\0" * 1_500_000})
        run.log_params({"lr": 3})
        knot = dataclasses.make_dataclass("Knot", ["inner"])(None)
        knot.inner = knot
        run.log_params(knot)
    """
    result = programs.run(CAPPED.format(setup="") + source)
    run = load_run(folder)
    assert (values(run, "loss"), run.texts, sorted(run.params)) == ([1], {}, ["first", "lr", "num_replicas"])
    assert result.stderr.count("Warning") == 3


def test_too_many_metrics(programs, folder):
    source = """
    with Run(folder, system=False) as run:
        for n in range(300):
            run.log({"loss": n, "x" * 1001: 0} | {f"m{n}_{k}": 0.5 for k in range(1000)})
    """
    result = programs.run(CAPPED.format(setup="") + source)
    blocks = [record["data"] for record in documents(folder / "logs.json") if record["type"] == "block"]
    assert len({name for block in blocks for name in block}) == 100_000
    assert sorted(n for block in blocks for n in block["loss"]) == list(range(300))
    assert result.stderr.count("Warning") == 1
