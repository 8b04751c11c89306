// The tab's state and its history, and the requests that keep the page in step with it.

import {morph} from "./morph.js"
import * as plot from "./plot.js"

const KEY = location.pathname  // It holds the token, so another run of the app starts afresh.
const MOST_UNDONE = 200
const ONE_EDIT = 1200  // ms, within which changes to the same fields are undone together
const PATIENCE = 500  // ms before progress is shown
const $ = id => document.getElementById(id)

const saved = JSON.parse(sessionStorage.getItem(KEY)) ?? {state: JSON.parse(document.body.dataset.opening), past: [], future: []}
export let state = saved.state
let shown = state  // the state that is on screen
let drawn = ""  // the key of its plot
let lastEdit = {}
let turn = 0  // Only an answer to the newest turn is shown.
const running = new Set()  // tickets

export function notify(message) {
  $("notice").hidden = !message
  $("notice").firstChild.textContent = message.replaceAll("`", "")
}

export async function post(path, body) {
  const isJson = !(typeof body === "string" || body instanceof Blob)
  const headers = isJson ? {"Content-Type": "application/json"} : {}
  try {
    const response = await fetch(path, {method: "POST", headers, body: isJson ? JSON.stringify(body) : body})
    if (!response.ok) throw new Error(response.status === 413 ? "That is more than the app takes." : response.statusText)
    if (response.status === 204) return null
    if (!response.headers.get("Content-Type").includes("json")) return await response.blob()
    const answer = await response.json()
    if (answer.refusal) throw new Error(answer.refusal)
    return answer
  } catch (error) {
    notify(error instanceof TypeError ? "Squarely is no longer running. Start it again with: squarely app" : error.message)
    return null
  }
}

// Ask a worker, and show the progress if it takes long.
export async function work(path, kind = "page") {
  const ticket = `${kind} ${crypto.randomUUID()}`, began = Date.now(), bar = $("working").querySelector("progress")
  running.add(ticket)
  const timer = setInterval(async () => {
    const share = (await post("progress", {ticket}))?.share
    if (!running.has(ticket)) return
    $("working").hidden = false
    $("elapsed").textContent = `Working, ${Math.round((Date.now() - began) / 1000)} s`
    if (share == null || share >= 1) bar.removeAttribute("value")
    else bar.value = share
  }, PATIENCE)
  const answer = await post(path, {ticket, state, drawn})
  clearInterval(timer)
  running.delete(ticket)
  if (!running.size) $("working").hidden = true
  return answer
}

function stop(kind = "") {
  for (const ticket of running) if (ticket.startsWith(kind) && running.delete(ticket)) post("cancel", {ticket})
  if (!running.size) $("working").hidden = true
}

// Something has changed, so whatever is on its way is out of date. Return a test of whether this is still the newest.
export function outdate() {
  const own = ++turn
  stop("page")
  $("page").ariaBusy = "true"
  return () => own === turn
}

async function show(task, isNewest, isTyping) {
  const answer = await work(task)
  if (!answer || !isNewest()) return false
  const fresh = Object.assign(document.createElement("template"), {innerHTML: answer.html})
  morph($("page"), fresh.content, isTyping)
  $("page").dispatchEvent(new Event("shown"))
  shown = state
  drawn = answer.drawn
  await plot.draw(answer.plot, answer.line, "drag" in state)
  $("page").dispatchEvent(new Event("drawn"))
  return isNewest()
}

// Draw what is quick, which is when this resolves, and then complete the page.
export async function refresh(isTyping = false, completes = true) {
  const isNewest = outdate()
  const finish = () => {
    if (isNewest()) $("page").ariaBusy = "false"
  }
  saved.state = state
  $("undo").disabled = !saved.past.length
  $("redo").disabled = !saved.future.length
  sessionStorage.setItem(KEY, JSON.stringify(saved))
  if (await show("draw", isNewest, isTyping) && completes) show("complete", isNewest, true).then(finish)
  else finish()
}

export function record(fresh, edit = null) {
  const isSameEdit = edit && edit === lastEdit.edit && Date.now() - lastEdit.time < ONE_EDIT
  const isOfView = Object.keys({...fresh, ...state}).every(name => ["view", "drag"].includes(name) || fresh[name] === state[name])
  if (!isSameEdit && !isOfView) saved.past = [...saved.past, state].slice(-MOST_UNDONE)
  if (!isOfView) saved.future = []
  lastEdit = {edit, time: Date.now()}
  state = Object.fromEntries(Object.entries(fresh).filter(([, value]) => value && value.length !== 0))
  saved.state = state
  sessionStorage.setItem(KEY, JSON.stringify(saved))
  notify("")
}

// `edit` names a run of changes, such as typing in one field.
export function change(changes, edit = null) {
  record({...state, ...changes}, edit)
  return refresh(Boolean(edit))
}

function travel(from, to) {
  if (!from.length) return
  to.push(state)
  state = from.pop()
  lastEdit = {}
  refresh()
}

export const undo = () => travel(saved.past, saved.future)
export const redo = () => travel(saved.future, saved.past)

// Stop all work, and go back to what is on screen. Redo tries again.
export function cancel() {
  const hasPage = Boolean($("views"))
  stop()
  if (state !== shown) saved.future.push(state)
  if (saved.past.at(-1) === shown) saved.past.pop()
  state = shown
  if (hasPage) refresh(false, false)
  else outdate()
}
