// The grid of data, which always has an empty row to type in.

const MOST_PASTED = 200  // lines. More are taken for a new table.

const table = () => document.querySelector("#grid[data-editable] table")
const boxes = row => [...row.querySelectorAll("input:not([type=checkbox])")]

export const cells = () => [...table().rows].map(row => boxes(row).map(box => box.value))
export const place = box => [box.closest("tr").rowIndex, box.closest("td, th").cellIndex - 1]

// The rows that are not ticked, numbered as the lines of a file that begins with the names.
export const unticked = () => [...table().rows].filter(row => row.querySelector("[data-row]:not(:checked)")).map(row => row.rowIndex + 1)

// Give every row but the spare one a tick and its number.
export function renumber() {
  for (const row of [...table().rows].slice(1, -1)) {
    const head = row.cells[0], number = row.rowIndex + 1
    if (!head.firstChild) head.innerHTML = '<label><input type="checkbox" checked> </label>'
    const tick = head.querySelector("input")
    tick.dataset.row = number
    tick.ariaLabel = `Use row ${number}`
    tick.nextSibling.data = number
  }
}

function addBox(row, label) {
  const cell = row.appendChild(document.createElement(row.rowIndex ? "td" : "th"))
  return cell.appendChild(Object.assign(document.createElement("input"), {size: 3, ariaLabel: label}))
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

// Move as a spreadsheet does, and say whether the key is one that moves. Enter at the end of the data starts a new row.
export function moveOn(box, key) {
  const step = {Enter: 1, ArrowDown: 1, ArrowUp: -1}[key]
  if (!step) return false
  const [row, column] = place(box), rows = cells()
  const startsRow = key === "Enter" && column === rows[0].length - 1 && !rows[row + 1]?.some(Boolean)
  focus(row + step, startsRow ? 0 : column)
  return true
}

const linesOf = text => text.replace(/[\r\n]+$/, "").split(/\r?\n/)
const hasPoints = text => /\d\s*[)\]]\D+\d/.test(text)  // as in (1, 3), (2, 4)

export const isOneValue = text => !/[\t\n]/.test(text.trim()) && !hasPoints(text)

// Say whether pasted text belongs in the cells from this box on. If not, it is a whole table, for Python to read.
export function takes(box, text) {
  const lines = linesOf(text)
  if (lines.length > MOST_PASTED || hasPoints(text)) return false
  const addsToData = cells().slice(1).flat().some(Boolean) && place(box).some(Boolean)
  const separator = addsToData ? /[\s;]/ : /[\s;,]/  // Beside other data, a comma is taken for a decimal mark.
  const isColumn = !lines.some(line => separator.test(line.trim()))
  return isColumn || (addsToData && text.includes("\t"))
}

// Write a block of cells from a spreadsheet, with its first at this box.
export function write(box, text) {
  const [top, left] = place(box)
  linesOf(text).forEach((line, i) => line.split("\t").forEach((value, j) => {
    while (table().rows.length <= top + i) addRow()
    while (boxes(table().rows[0]).length <= left + j) addColumn()
    boxes(table().rows[top + i])[left + j].value = value
  }))
}
