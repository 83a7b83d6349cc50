// A job's verdict, in the daemon's words: how it went, its use against its request, and what to do.

const RESOURCES = { cpu: "CPU", memory: "Memory", gpu: "GPU", time: "Time" };

// Memory and time run out, where CPUs and GPUs are there to be used.
function useColour({ resource, share }) {
  if (resource === "time" || resource === "memory") return share > 0.97 ? "plot4" : "plot0";
  return share < 0.5 ? "plot1" : "plot0";
}

const useBars = (uses) =>
  el("div.uses", uses.map((use) =>
    el("div", el("p", el("b", RESOURCES[use.resource]), el("span.faint", use.text), el("b", show.roundPercent(use.share))),
      meter(use.share, useColour(use)))));

const findingBlock = ({ code: name, message, advice }) =>
  el("div.finding", el("span.badge.warn", name), el("p", message), el("p", el("b", "What to do: "), advice));

function verdictCard(run) {
  const { summary, use, sbatch } = run.verdict;
  const failed = run.outcome && !["completed", "cancelled", "requeued"].includes(run.outcome);
  const tone = failed ? "bad" : run.findings.length ? "plot1" : run.outcome === "completed" ? "good" : "accent";
  const script = sbatch.length > 0 &&
    el("div", el("h3", "For the next run, in place of the script's lines for the same things"), el("pre", sbatch.join("\n")));
  // Without a request there is nothing to draw a use against, and the totals below have it.
  const bars = use.filter(({ share }) => measured(share));
  const findings = run.findings.length > 0 && el("div.findings", run.findings.map(findingBlock));
  return styled(el("section.verdict", el("h2", summary),
    (bars.length > 0 || findings || script) && el("div.columns", bars.length > 0 && useBars(bars), findings, script),
    !findings && note("There is no finding, in what was measured.")), { ink: `var(--${tone})` });
}
