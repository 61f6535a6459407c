const texts = new Intl.Collator("en", { numeric: true });

// Empty cells come last, whichever way a column is sorted.
function order(a, b, sign) {
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  const [x, y] = [a, b].map((cell) => Number(cell.dataset.value ?? cell.textContent));
  return sign * (Number.isNaN(x - y) ? texts.compare(a.textContent, b.textContent) : x - y);
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => order(a.cells[column], b.cells[column], sign)));
  });
}
