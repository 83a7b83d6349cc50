// A job array: how its tasks ended, and how they differ.

const TASK_FIGURES = [["runtime_s", "Runtime", show.duration], ["cpu_s", "CPU time", show.duration], ["peak_memory_bytes", "Peak memory", show.bytes]];

function arrayCards({ array, cluster }, query) {
  const spreads = TASK_FIGURES.filter(([key]) => array[key]).map(([key, label, format]) => ({
    label: `${label}, median`, value: array[key].median, format, detail: `${format(array[key].min)} to ${format(array[key].max)}`,
  }));
  const outcomes = Object.entries(array.outcomes).map(([name, count]) => `${show.whole(count)} ${name.replaceAll("_", " ")}`);
  const wrong = (task) => Boolean(task.outcome && task.outcome !== "completed");
  const tasks = [...array.tasks].sort((a, b) => wrong(b) - wrong(a));
  const steps = [query.from_task && el("a.button", { href: changed({ from_task: null }) }, "First tasks"),
    measured(array.next_task) && el("a.button", { href: changed({ from_task: array.next_task }) }, "Further tasks")];
  return [
    heading(`Array ${array.id}`),
    tiles({ label: "Tasks", value: array.task_count, format: show.whole, detail: outcomes.join(", ") }, ...spreads),
    card("Tasks", tasks.some(wrong) && note("Those that did not complete come first."),
      table([
        { title: "Task", value: (task) => link(`${array.id}_${task.array_task_id}`, "jobs", `${array.id}_${task.array_task_id}`, { cluster }) },
        { title: "Node", value: (task) => task.host, minor: true }, { title: "State", value: outcome },
        ...TASK_FIGURES.map(([key, title, format], at) =>
          ({ title, format, minor: at > 0, value: (task) => task[key], share: (task) => quotient(task[key], array[key]?.max) })),
      ], tasks, { limit: 10 }),
      steps.some(Boolean) && el("div.pager", el("span.steps", steps))),
    note("What follows is of one task alone."),
  ];
}
