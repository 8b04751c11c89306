// Make part of the page match new HTML, while focus, scrolling and whatever is being typed stay as they are.

const isSame = (old, fresh) => old.nodeName === fresh.nodeName && (old.id ?? "") === (fresh.id ?? "")

function copyAttributes(old, fresh) {
  if (fresh.hasAttribute("data-wanted") && !old.hasAttribute("data-wanted")) old.open = true
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name)
  for (const {name, value} of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value)
}

function update(old, fresh, isTyping) {
  if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue
  if (old.nodeType !== Node.ELEMENT_NODE) return
  if (fresh.hasAttribute("data-keep") || (isTyping && old.id === "grid" && old.contains(document.activeElement))) return
  const [value, checked] = [fresh.value, fresh.checked]
  copyAttributes(old, fresh)
  if (!fresh.hasAttribute("data-pending")) morph(old, fresh, isTyping)
  if (old.matches("input, textarea, select") && !(isTyping && old === document.activeElement) && old.value !== value) old.value = value
  if (old.matches("input")) old.checked = checked
}

export function morph(parent, freshParent, isTyping) {
  let next = parent.firstChild
  for (const fresh of [...freshParent.childNodes]) {
    let old = next
    while (old && !isSame(old, fresh)) old = fresh.id ? old.nextSibling : null
    if (!old) {
      for (const fold of fresh.querySelectorAll?.("[data-wanted]") ?? []) fold.open = true
      if (fresh.matches?.("[data-wanted]")) fresh.open = true
      parent.insertBefore(fresh, next)
      continue
    }
    while (next !== old) next = remove(next)
    update(old, fresh, isTyping)
    next = old.nextSibling
  }
  while (next) next = remove(next)
}

function remove(node) {
  const next = node.nextSibling
  node.remove()
  return next
}
