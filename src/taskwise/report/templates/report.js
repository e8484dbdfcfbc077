"use strict";
// Numbers and dates carry their exact rank; names sort so that "shop 9" comes before "shop 10".
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const entries = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, text: cell.textContent, rank: Number(cell.dataset.rank) };
  });
  // Empty cells go last in either direction.
  entries.sort(
    (a, b) =>
      !a.text - !b.text || sign * (a.rank ? a.rank - b.rank : collator.compare(a.text, b.text)),
  );
  body.replaceChildren();
  for (const { row } of entries) body.append(row);
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortBy(heading));
}

for (const find of document.querySelectorAll("input[type=search]")) {
  find.hidden = false;
  find.addEventListener("input", () => {
    const wanted = find.value.trim().toLowerCase();
    for (const row of find.closest("section").querySelectorAll("tbody tr")) {
      row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    }
  });
}
