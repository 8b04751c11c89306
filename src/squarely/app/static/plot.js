// Filling Bokeh's frame with what the server sends, and the pointer's work on it: naming, picking and dragging.

const REACH = matchMedia("(pointer: coarse)").matches ? 22 : 14  // pixels, within which the pointer is on a point
const HANDLES = [0.15, 0.85]  // the places of a line's handles, as shares of the plot's width
const MARKS = ["used", "downweighted", "left out"]
const frame = fetch("frame").then(response => response.json())
const {ndarray} = Bokeh.require("core/util/ndarray")
const host = () => document.getElementById("plot")

export const listeners = {}  // pick(row), select(condition), zoom(window), move(intercept, slope) and isMoving()
let doc, view, current, line, overlay
let queue = Promise.resolve()

const model = name => doc.get_model_by_name(name)
const element = (tag, properties) => Object.assign(document.createElement(tag), properties)
const clamped = (value, low, high) => Math.min(Math.max(value, low), high)

// Keep only the digits that tell a value from one a step away.
function rounded(value, step) {
  const digits = Math.ceil(Math.log10(Math.abs(value) / step)) + 1
  return +value.toPrecision(clamped(digits, 1, 17))
}

function bytesOf(packed) {
  const text = atob(packed), bytes = new Uint8Array(text.length)
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i)
  return bytes
}

const unpacked = column => Array.isArray(column) ? column.map(unpacked) : new Float64Array(bytesOf(column).buffer)
const mapped = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]))

function nearest({sx, sy}, frame, column) {
  let best = null, least = REACH
  for (const name of MARKS) {
    const data = current.sources[name]
    const xs = frame.x_scale.v_compute(data.x), ys = frame.y_scale.v_compute(data[column])
    for (let i = 0; i < xs.length; i++) {
      const distance = Math.hypot(xs[i] - sx, ys[i] - sy)
      if (distance < least) [least, best] = [distance, {name, data, i, sx: xs[i], sy: ys[i]}]
    }
  }
  return best
}

const date = x => new Date(x).toISOString().replace("T", " ").replace(/(\.000)?Z/, "")

function name(point, plotView) {
  const tip = overlay.querySelector(".tip")
  tip.hidden = !point
  host().classList.toggle("on-point", Boolean(point))
  if (!point) return
  const {names, labels, zero} = current, value = column => point.data[column][point.i], x = value("x")
  const title = [`${names.row} ${value("row")}`, labels[value("series")], point.name !== "used" && point.name]
  const shownX = current.isDated ? date(x).replace(" 00:00:00", "") : x === zero ? 0 : +x.toPrecision(10)
  tip.textContent = `${title.filter(Boolean).join(" · ")}\n${names.x}: ${shownX}\n${names.y}: ${+value("y").toPrecision(10)}`
  tip.style.left = `${point.sx}px`
  tip.style.top = `${point.sy + plotView.el.getBoundingClientRect().top - host().getBoundingClientRect().top}px`
  tip.style.translate = `${-100 * point.sx / host().clientWidth}% calc(-100% - 10px)`
}

function dragged({geometry: {sx0, sx1, sy0, sy1, x0, x1, y0, y1}, final}) {
  if (!final || Math.abs(sx1 - sx0) < REACH) return
  const [left, right] = [Math.min(x0, x1), Math.max(x0, x1)], scale = view.frame.x_scale
  if (model("drag").dimensions === "both") {
    if (Math.abs(sy1 - sy0) >= REACH) listeners.zoom([left, right, Math.min(y0, y1), Math.max(y0, y1)].join(" "))
    return
  }
  const written = x => {
    const pixel = scale.invert(scale.compute(x) + 1) - x
    return current.isDated ? `'${date(pixel > 1000 ? Math.round(x / 1000) * 1000 : Math.round(x))}'` : rounded(x, pixel)
  }
  listeners.select(current.column && `${left <= current.zero ? 0 : written(left)} <= ${current.column} <= ${written(right)}`)
}

const handleXs = () => HANDLES.map(share => model("x").start + share * (model("x").end - model("x").start))

const height = x => line[0] + line[1] * x

// Return the far side of a residual's square, which is square on the screen. It lies clear of the line if it fits there.
function farSide(x, y) {
  const {x_scale, y_scale, bbox} = view.frame
  const near = x_scale.compute(x), side = Math.abs(y_scale.compute(y) - y_scale.compute(height(x)))
  const clear = (y > height(x)) === (line[1] > 0) ? -side : side
  const overhang = far => Math.max(bbox.left - far, far - bbox.right, 0)
  return x_scale.invert(overhang(near + clear) <= overhang(near - clear) ? near + clear : near - clear)
}

function drawOwnLine() {
  const ends = line ? [model("x").start, model("x").end] : []
  const [xs, ys] = ["x", "y"].map(column => line ? [...model("used").data[column]] : [])
  setData("own line", {x: ends, y: ends.map(height)})
  setData("squares", {left: xs, right: xs.map((x, i) => farSide(x, ys[i])), bottom: xs.map(height), top: ys})
  const {x_scale, y_scale, bbox} = view.frame
  overlay.querySelectorAll(".handle").forEach((handle, k) => {
    handle.hidden = !line
    if (!line) return
    const x = handleXs()[k]
    handle.style.left = `${x_scale.compute(x)}px`
    handle.style.top = `${clamped(y_scale.compute(height(x)), bbox.top, bbox.bottom)}px`
  })
}

// A log axis has no tick for the zero that is drawn beside its break.
function drawZero() {
  const label = overlay.querySelector(".zero"), zero = current?.zero
  label.hidden = !(zero >= model("x").start && zero <= model("x").end && zero > 0)
  if (!label.hidden) label.style.left = `${view.frame.x_scale.compute(zero)}px`
}

function drawOverlay() {
  drawOwnLine()
  drawZero()
}

function moveHandle(k, sy) {
  const xs = handleXs(), ys = xs.map(height), {y_scale, bbox} = view.frame
  const pixel = y_scale.invert(0) - y_scale.invert(1)
  ys[k] = y_scale.invert(clamped(sy, bbox.top, bbox.bottom))
  const slope = rounded((ys[1] - ys[0]) / (xs[1] - xs[0]), pixel / (xs[1] - xs[0]))
  line = [rounded(ys[1 - k] - slope * xs[1 - k], pixel), slope]
  drawOwnLine()
  listeners.move(...line)
}

function handle(label, k) {
  const button = element("button", {className: "handle", ariaLabel: `${label} end of your line. The arrow keys move it.`})
  button.onpointerdown = event => button.setPointerCapture(event.pointerId)
  button.onpointermove = event => {
    if (button.hasPointerCapture(event.pointerId)) moveHandle(k, event.clientY - host().getBoundingClientRect().top)
  }
  button.onkeydown = event => {
    const step = {ArrowUp: -3, ArrowDown: 3, PageUp: -30, PageDown: 30}[event.key]
    if (!step) return
    event.preventDefault()
    moveHandle(k, parseFloat(button.style.top) + step)
  }
  return button
}

async function embed() {
  Bokeh.logger.set_level("warn")
  const target = element("div", {className: "bokeh"})
  overlay = element("div", {className: "overlay"})
  overlay.append(element("div", {className: "tip", hidden: true}), ...["Left", "Right"].map(handle))
  overlay.append(element("div", {className: "zero", textContent: "0", hidden: true}))
  host().replaceChildren(target, overlay)
  const views = await Bokeh.embed.embed_item(await frame, target)
  doc = Bokeh.documents[0]
  view = views.get_one(model("upper"))
  for (const [plot, column] of [[model("upper"), "y"], [model("lower"), "residual"]]) {
    const own = views.get_one(plot), at = event => nearest(event, own.frame, column)
    const surface = own.canvas_view.events_el
    surface.tabIndex = -1  // The keyboard has the table's ticks and the buttons instead.
    Object.assign(surface.style, {outline: "none", touchAction: "pan-y"})  // A finger can still scroll the page.
    plot.on_event("mousemove", event => name(at(event), own))
    plot.on_event("mouseleave", () => name(null))
    // Bokeh takes a click that soon follows another, wherever it is, for a double.
    for (const kind of ["tap", "doubletap"]) plot.on_event(kind, event => {
      const point = at(event)
      name(null)
      if (point) listeners.pick(point.data.row[point.i])
    })
  }
  model("upper").on_event("selectiongeometry", dragged)
  for (const size of ["inner_width", "inner_height"]) model("upper").properties[size].change.connect(drawOverlay)
}

function setData(name, data) {
  if (Object.values(data)[0].length || model(name).get_length()) model(name).data = data
}

async function replace(plot) {
  if (!doc) await embed()
  name(null)
  current = {...plot, sources: mapped(plot.sources, columns => mapped(columns, unpacked))}
  // A change of layout paints at once, and must not come while Bokeh is still taking in new data.
  for (const [name, properties] of Object.entries(plot.properties)) {
    model(name).setv(mapped(properties, value => value.is ? model(value.is) : value))
  }
  for (const [name, data] of Object.entries(current.sources)) {
    setData(name, name === "used" && plot.images.length ? mapped(data, () => []) : data)
  }
  for (const [k, name] of ["upper density", "lower density"].entries()) {
    const {bytes, shape, box} = plot.images[k] ?? {box: {x: [], y: [], dw: [], dh: []}}
    setData(name, {image: bytes ? [ndarray(bytesOf(bytes), {dtype: "uint8", shape})] : [], ...box})
  }
}

// Bokeh's promise is never kept once it drops a repaint for a newer one, as in a drag. Two frames are enough for any repaint.
function painted() {
  const twoFrames = new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))
  return Promise.race([view.ready, twoFrames])
}

async function fill(plot, ownLine, zooms) {
  if (plot) await replace(plot)
  if (!doc) return
  model("drag").dimensions = zooms ? "both" : "width"
  if (!listeners.isMoving()) line = ownLine  // Otherwise the user has moved on since this answer.
  await painted()
  drawOverlay()
}

// Embedding takes a while, so drawings wait their turn.
export const draw = (...what) => queue = queue.then(() => fill(...what)).catch(reportError)
