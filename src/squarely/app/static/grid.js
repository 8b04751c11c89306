// The grid of data, which always has an empty row to type in.

const table = () => document.querySelector("#grid[data-editable] table")
const boxes = row => [...row.querySelectorAll("input:not([type=checkbox])")]

export const cells = () => [...table().rows].map(row => boxes(row).map(box => box.value))
export const place = box => [box.closest("tr").rowIndex, box.closest("td, th").cellIndex - 1]

// The rows that are not ticked, numbered as the lines of a file that begins with the names.
export const unticked = () => [...table().rows].filter(row => row.querySelector("[data-row]:not(:checked)")).map(row => row.rowIndex + 1)

export function renumber() {
  for (const tick of table().querySelectorAll("[data-row]")) tick.nextSibling.data = tick.dataset.row = tick.closest("tr").rowIndex + 1
}

function addBox(row, label) {
  const cell = row.appendChild(document.createElement(row.rowIndex ? "td" : "th"))
  return cell.appendChild(Object.assign(document.createElement("input"), {size: 5, ariaLabel: label}))
}

function addRow() {
  const row = table().insertRow()
  row.append(document.createElement("th"))
  for (const name of boxes(table().rows[0])) addBox(row, `${name.value}, new row`)
}

export function addColumn() {
  const [name] = [...table().rows].map(row => addBox(row, "New column"))
  name.value = `column${boxes(table().rows[0]).length}`
  return name
}

export function keepSpareRow() {
  const rows = table()?.rows
  if (rows && (rows.length < 2 || boxes(rows[rows.length - 1]).some(box => box.value))) addRow()
}

export function focus(row, column) {
  const box = table()?.rows[row] && boxes(table().rows[row])[column]
  box?.focus()
  box?.select()
}

// Write a block of cells from a spreadsheet, with its first at this box.
export function write(box, text) {
  const [top, left] = place(box)
  text.replace(/[\r\n]+$/, "").split(/\r?\n/).forEach((line, i) => line.split("\t").forEach((value, j) => {
    while (table().rows.length <= top + i) addRow()
    while (boxes(table().rows[0]).length <= left + j) addColumn()
    boxes(table().rows[top + i])[left + j].value = value
  }))
}
