"""Made-up programs whose runtime and power follow a known law, for the tests of what-if."""
import math
import random
from dataclasses import dataclass

from records import record

COUNTERS = ["instructions", "cache-misses", "branch-misses", "l2-misses"]


@dataclass
class Law:
    """A run takes `cpi` cycles an instruction, `miss_ns` a miss and `branch_cycles` a mispredicted
    branch. The other members say how the runs differ from each other."""
    cpi: float = 0.5
    miss_ns: float = 60
    branch_cycles: float = 0
    miss_exponent: float = 1  # below 1, misses overlap more the more of them there are
    miss_nj: float = 100
    instruction_nj: float = 2
    runs: int = 48
    noise: float = 0  # of the time, and of the power
    cycles_are_exact: bool = False  # the noise is in the runtime alone
    sizes: float = 2  # the largest problem over the smallest
    miss_range: float = 4  # the most misses for each instruction over the fewest
    l2_scatter: float = 0.3  # how far the L2 misses, which cost nothing, stray from the misses
    frequencies: tuple = (2.0,)
    cores: tuple = (1,)
    stalls: bool = False  # whether the cycles spent waiting for memory are counted

    @classmethod
    def drawn(cls, seed):
        draw = random.Random(seed)
        return cls(cpi=draw.uniform(0.3, 1.5), miss_ns=draw.uniform(30, 150),
                   branch_cycles=draw.choice([0, 15]), miss_exponent=draw.choice([1, 1, 1, 0.7]),
                   miss_nj=draw.uniform(0, 400), instruction_nj=draw.uniform(0.5, 5),
                   runs=draw.choice([30, 48, 90]), noise=draw.choice([0, 0.005, 0.02]),
                   cycles_are_exact=draw.random() < 0.3, sizes=draw.choice([1, 2, 30]),
                   miss_range=draw.choice([2, 4, 10]), l2_scatter=draw.choice([0.002, 0.1, 0.5]),
                   frequencies=draw.choice([(2.0,), (1.2, 1.6, 2.0, 2.4)]),
                   cores=draw.choice([(1,), (1,), (2, 4, 8)]), stalls=draw.random() < 0.3)

    def stalled_s(self, run):
        typical = 2.5e-3 * run["instructions"]
        return self.miss_ns * 1e-9 * typical * (run["cache-misses"] / typical)**self.miss_exponent

    def seconds(self, run):
        cycles = self.cpi * run["instructions"] + self.branch_cycles * run["branch-misses"]
        return (cycles / run["frequency"] / 1e9 + self.stalled_s(run)) / run["cores"]

    def watts(self, run, seconds):
        joules = 1e-9 * (self.miss_nj * run["cache-misses"]
                         + self.instruction_nj * run["instructions"] * (run["frequency"] / 2)**2)
        return 30 + 2 * run["frequency"]**3 + joules / seconds

    def effects(self, before, after):
        """The true changes, in percent."""
        def figures(run):
            seconds = self.seconds(run)
            return seconds, self.watts(run, seconds), seconds * self.watts(run, seconds)
        return {name: 100 * (new / old - 1) for name, old, new
                in zip(["runtime_s", "power_w", "energy_j"], figures(before), figures(after))}

    def rows(self, seed=1):
        draw = random.Random(seed)

        def around(middle, span):
            return middle * span**draw.uniform(-0.5, 0.5)
        for _ in range(self.runs):
            instructions = round(around(1e11, self.sizes))
            misses = round(around(2.5e-3 * instructions, self.miss_range))
            run = {"instructions": instructions, "cache-misses": misses,
                   "branch-misses": round(around(4e-3 * instructions, 3)),
                   "l2-misses": round(3 * misses * math.exp(draw.gauss(0, self.l2_scatter))),
                   "frequency": draw.choice(self.frequencies), "cores": draw.choice(self.cores)}
            seconds = self.seconds(run) * draw.gauss(1, self.noise)
            cpu_s = run["cores"] * (self.seconds(run) if self.cycles_are_exact else seconds)
            if self.stalls:
                run["stalled-cycles-backend"] = round(self.stalled_s(run) * run["frequency"] * 1e9)
            yield run | {"cycles": round(cpu_s * run["frequency"] * 1e9), "cpu_s": cpu_s,
                         "runtime": seconds,
                         "power": self.watts(run, seconds) * draw.gauss(1, self.noise)}

    def counters(self):
        return COUNTERS + ["stalled-cycles-backend"] * self.stalls

    def flags(self):
        """Those of `coretally model fit` for a table of the rows."""
        return ["--target", "runtime", "--target", "power", "--duration", "runtime", "--cycles",
                "cycles", "--frequency", "frequency", "--cores", "cores", "--counters",
                ",".join(self.counters())]

    def records(self, app, seed=1):
        return [record(f"{app}-{i}", app, row["runtime"], cpu_s=row["cpu_s"], ranks=1,
                       threads=row["cores"], energy_j={"package": row["power"] * row["runtime"]},
                       counters={name: row[name] for name in ["cycles", *self.counters()]})
                for i, row in enumerate(self.rows(seed))]


def typical_run(document):
    return {each["name"].replace("papi_tot_ins", "instructions").replace(
        "papi_br_msp", "branch-misses"): each["typical"] for each in document["inputs"]}


def questions(law, before):
    """Each as its parameter, its value, and the run that it describes."""
    for name, percent in ("cache-misses", -20), ("branch-misses", 30), ("instructions", -10):
        yield "change", f"{name}={percent}", before | {name: before[name] * (1 + percent / 100)}
    if len(law.frequencies) > 1:
        yield "frequency", "1.6", before | {"frequency": 1.6}
    if len(law.cores) > 1:
        yield "cores", f"{before['cores'] % 8 * 2 or 2:.0f}", before | {
            "cores": before["cores"] % 8 * 2 or 2}
