// The stored bandwidth matrix.

function matrixCard(title, nodes, rows, format) {
  const most = greatest(rows.flat());
  if (!most) return null;
  const label = (node) => el("th", node.name, node.kind === "numa" && node.cpus === 0 && el("small", "no CPUs"));
  const cell = (value) =>
    measured(value) ? heat(el("td", format(value)), value / most) : el("td.missing", { title: "not measured" }, "–");
  return card(title, el("div.scroll", el("table.matrix",
    el("tr", el("th", "from \\ to"), nodes.map(label)),
    rows.map((row, from) => el("tr", label(nodes[from]), row.map(cell))))));
}

async function bandwidthView({ topology }) {
  const title = "Memory bandwidth";
  if (!topology.has_bandwidth)
    return {
      title,
      content: [heading(title), el("section", emptyState("Not measured yet", "It shows how fast data moves between this node's memories.",
        ["An admin can measure it on the idle node, with ", code("coretally bandwidth measure"), "."]))],
    };
  const matrix = await get("bandwidth");
  return {
    title,
    content: [
      heading(title, matrix.host, matrix.time && `measured ${show.time(matrix.time)}`),
      note("Copies go from a row's memory to a column's, and are made by the CPUs nearest to the destination."),
      el("div.matrices",
        matrixCard("Bandwidth, MB/s copied", matrix.nodes, matrix.bandwidth_mb_s, show.whole),
        matrixCard("By one thread, MB/s copied", matrix.nodes, matrix.one_thread_mb_s, show.whole),
        matrixCard("Latency, µs", matrix.nodes, matrix.latency_us, show.number)),
    ],
  };
}
