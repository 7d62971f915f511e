// DOM builders. Text is never parsed as HTML.

const SVG = "http://www.w3.org/2000/svg";
let fieldCount = 0;

/** `h("p.note", {title: "..."}, ...children)`. Attributes are optional, and those that begin with "on" are listeners. */
export const h = (selector, ...args) => buildElement((tag) => document.createElement(tag), selector, args);
export const svg = (selector, ...args) => buildElement((tag) => document.createElementNS(SVG, tag), selector, args);

function buildElement(createElement, selector, args) {
  const [tag, ...classes] = selector.split(".");
  const node = createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = args[0]?.constructor === Object ? args.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return setChildren(node, args);
}

export function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export function renderField(label, control) {
  control.id = `field-${fieldCount++}`;
  return h("div.field", h("label", { for: control.id }, label), control);
}

export const renderChoice = (label, attributes) => h("label.choice", h("input", attributes), h("span", label));

/** `options` are [value, label] pairs. */
export const renderSelect = (name, options, selectedValue) =>
  h(
    "select",
    { name },
    options.map(([value, text]) => h("option", { value, selected: value === selectedValue }, text)),
  );

export const renderCard = (title, ...content) => h("section.card", h("h2", title), content);
export const renderDisclosure = (title, ...content) => h("details", h("summary", title), content);

/** A description list of the entries of `facts` that have a value. */
export const renderFacts = (facts) =>
  h(
    "dl.facts",
    Object.entries(facts).map(([label, value]) => value && [h("dt", label), h("dd.user-text", value)]),
  );

export const renderEmptyState = (title, text, ...actions) => h("div.state", h("h2", title), h("p", text), actions);
export const renderLoading = (text = "Loading") => h("p.state.loading", { role: "status" }, text);

export const renderTable = (headings, rows) =>
  h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headings.map((heading) => h("th", { scope: "col" }, heading)),
      ),
    ),
    h(
      "tbody",
      rows.map((cells) =>
        h(
          "tr",
          cells.map((cell) => h("td", cell)),
        ),
      ),
    ),
  );

/** A form that passes its values to `onSubmit`. On an exception it shows the message and keeps the input. */
export function renderForm(onSubmit, ...children) {
  const message = h("p.error", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (node.hasAttribute("aria-busy")) return;
    node.setAttribute("aria-busy", "true");
    setChildren(message);
    try {
      await onSubmit(Object.fromEntries(new FormData(node)));
    } catch (error) {
      setChildren(message, error.message);
    }
    node.removeAttribute("aria-busy");
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    submitForm(node);
  };
  const node = h("form", { onsubmit, onkeydown }, children, message);
  return node;
}

/** Validate and submit `form`. `requestSubmit` requires iOS 16. */
export const submitForm = (form) => form.querySelector("button:not([type=button])").click();

export const renderActionButton = (label, onClick) => renderForm(onClick, h("button", label));

/** A container for the async result of `renderContent`, with its own loading and error states. */
export function renderAsync(renderContent, loadingText) {
  const node = h("div");
  const loadContent = async () => {
    setChildren(node, renderLoading(loadingText));
    try {
      setChildren(node, await renderContent());
    } catch (error) {
      setChildren(
        node,
        h(
          "div.state",
          h("p.error", { role: "alert" }, error.message),
          h("button", { onclick: loadContent }, "Try again"),
        ),
      );
    }
  };
  loadContent();
  return node;
}

export function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));
export const reloadPage = () => dispatchEvent(new Event("hashchange"));
