// The page is built afresh for each answer, and then patched into the document. Nodes that
// stay keep the scroll position, the selection and the focus.

// Text from the server is only ever appended as text, never parsed as HTML.
// Children that are false, null or undefined are left out.
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value !== "" && value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.filter(isPresent));
  return node;
}

const isPresent = (child) => child !== false && child !== null && child !== undefined && child !== "";

// patch makes the children of parent like the wanted ones. It neither changes nor
// removes selected text, so that can be copied at leisure.
export function patch(parent, ...wanted) {
  const selection = getSelection();
  const range = selection.isCollapsed ? null : selection.getRangeAt(0);
  const focused = document.activeElement;
  const children = element("div", "", ...wanted).childNodes;
  patchChildren(parent, [...children], (node) => range?.intersectsNode(node));
  // A node that was moved has lost the focus.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

// byKey tells siblings apart by their data-key, or else by their tag and order.
function byKey(nodes) {
  const counts = new Map();
  return new Map(nodes.map((node) => {
    const name = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return [`${name} ${counts.get(name)}`, node];
  }));
}

function patchChildren(parent, wanted, isSelected) {
  const present = byKey([...parent.childNodes]);
  const selected = new Set([...present.values()].filter(isSelected));
  const models = byKey(wanted);
  for (const [key, node] of present) {
    if (!models.has(key) && !selected.has(node)) node.remove();
  }
  // Moving a node would end its selection, so the selected ones stay, and the others go around them.
  const lastSelected = [...selected].at(-1);
  let next = parent.firstChild;
  let passedSelected = false;
  for (const [key, model] of models) {
    const node = present.get(key) ?? model;
    if (node !== model) patchNode(node, model, isSelected);
    if (selected.has(node)) {
      if (!passedSelected) next = lastSelected.nextSibling;
      passedSelected = true;
    } else if (node === next) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

function patchNode(node, model, isSelected) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    if (!isSelected(node)) node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, [...model.childNodes], isSelected);
}
