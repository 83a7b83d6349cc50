// Tables. A column is {title, value(row), format, lack(row), share(row), sort, wide, minor, reason}.
//
// One with a `format` holds figures, and that also gets the greatest of them; `lack` says why one is
// only a part, and `share` draws a bar beside it. `sort` is its name for the daemon. A phone leaves
// out the `minor` ones. A column that is empty throughout is left out, and named below the table if
// it has a reason.

const columnStyle = (column) => (column.format ? ".number" : column.wide ? ".wide" : "") + (column.minor ? ".minor" : "");

function tableCell(column, row) {
  const value = column.value(row);
  if (!measured(value))
    return el(`td.missing${columnStyle(column)}`, column.format ? { title: "not measured" } : {}, column.wide ? "" : "–");
  const whole = typeof value === "string" && value.length > 20 ? { title: value } : {};
  const lack = column.lack?.(row);
  const share = column.share?.(row);
  return el(`td${columnStyle(column)}`, whole, column.format ? column.format(value, column.most) : value,
    measured(share) && meter(share, column.colour?.(row)), lack && el("small.warn", ` (${lack})`));
}

// `order` is {sort, reverse}, as the address has them or as they are by default.
function tableHeading(column, order) {
  const cell = el(`th${columnStyle(column)}`, { scope: "col" });
  if (!order || !column.sort) return cell.append(column.title), cell;
  const chosen = column.sort === order.sort;
  const falls = Boolean(column.format || column.sort.endsWith("start")) !== Boolean(order.reverse);
  if (chosen) cell.ariaSort = falls ? "descending" : "ascending";
  const reverse = chosen && !order.reverse ? 1 : null;
  cell.append(el("a", { href: changed({ sort: column.sort, reverse, after: null }) }, column.title));
  return cell;
}

function table(allColumns, rows, { limit = Infinity, order } = {}) {
  const columns = allColumns.filter(Boolean).map((column) => ({ ...column, most: column.format && greatest(rows.map(column.value)) }));
  const filled = columns.filter((column) =>
    (order && column.sort === order.sort) || rows.some((row) => measured(column.value(row))));
  const lines = (some) => some.map((row) => el("tr", filled.map((column) => tableCell(column, row))));
  const key = columns.map((column) => column.title).join();
  if (opened.has(key) || rows.length <= limit + 2) limit = Infinity;
  const body = el("tbody", lines(rows.slice(0, limit)));
  const more = rows.length > limit && el("button.quiet", `Show all ${show.whole(rows.length)}`);
  if (more)
    more.onclick = () => {
      for (const line of lines(rows.slice(limit))) body.append(line);
      opened.add(key);
      more.remove();
    };
  const absent = rows.length ? columns.filter((column) => !filled.includes(column)) : [];
  return [
    el("div.scroll", el("table", el("thead", el("tr", filled.map((column) => tableHeading(column, order)))), body)),
    more,
    missingLines(absent.map(({ title, reason }) => ({ label: title, reason }))),
  ];
}
