// A job's verdict, in the daemon's words: how it went, its use against its request, and what to do.

const RESOURCES = { cpu: "CPU", memory: "Memory", gpu: "GPU", time: "Time" };

// Memory and time run out, where CPUs and GPUs are there to be used.
function useColour({ resource, share }) {
  if (resource === "time" || resource === "memory") return share > 0.97 ? "plot4" : "plot0";
  return share < 0.5 ? "plot1" : "plot0";
}

const useBars = (uses) =>
  el("div.uses", uses.map((use) =>
    el("div",
      el("p", el("b", RESOURCES[use.resource]), el("span.faint", use.text),
        measured(use.share) ? el("b", show.roundPercent(use.share)) : el("span.faint", "no request known")),
      measured(use.share) && meter(use.share, useColour(use)))));

const findingBlock = ({ code: name, message, advice }) =>
  el("div.finding", el("span.badge.warn", name), el("p", message), el("p", el("b", "What to do: "), advice));

function verdictCard(run) {
  const { summary, use, sbatch } = run.verdict;
  const failed = run.outcome && !["completed", "cancelled", "requeued"].includes(run.outcome);
  const tone = failed ? "bad" : run.findings.length ? "plot1" : run.outcome === "completed" ? "good" : "accent";
  const script = sbatch.length > 0 &&
    el("div", el("h3", "For the next run, in place of the script's lines for the same things"), el("pre", sbatch.join("\n")));
  const findings = run.findings.length ? run.findings.map(findingBlock) : note("There is no finding, in what was measured.");
  return styled(el("section.verdict", el("h2", summary), el("div.columns", useBars(use), el("div", findings), script)),
    { ink: `var(--${tone})` });
}
