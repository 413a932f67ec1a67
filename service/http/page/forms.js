// Creating a filter and trying a key. The server judges every value, and its words are shown.

import { call, filterPath } from "./api.js";
import { chosenName, reveal } from "./filters.js";
import { byId, formatSize, setText } from "./format.js";

const TYPING_PAUSE_MS = 120;
const UNSUITED_WHEN_FULL = { counting: "grow", cuckoo: "degrade" };
const DEFAULT_FPR = { bloom: "1%", counting: "1e-9", cuckoo: "1e-9" };

const fields = byId("create").elements;
let freeBytes = Infinity;
let sizeRequests = 0;
let typingTimer;

// All are named, so that the server's configured defaults cannot make the size untrue.
function settings() {
  return {
    capacity: fields.capacity.value.replace(/[\s_]|,(?=\d{3})/g, ""),
    fpr: fields.fpr.value.trim(),
    kind: fields.kind.value,
    when_full: fields.when_full.value,
    window: (!fields.window.disabled && fields.window.value.trim()) || null,
  };
}

function suitKind() {
  const unsuited = UNSUITED_WHEN_FULL[fields.kind.value];
  for (const option of fields.when_full.options) option.disabled = option.value === unsuited;
  if (fields.when_full.value === unsuited) fields.when_full.value = "reject";
  fields.window.disabled = fields.kind.value !== "bloom";
  // This changes the field's value only until the user has edited it.
  fields.fpr.defaultValue = DEFAULT_FPR[fields.kind.value];
}

export async function showSize() {
  const request = ++sizeRequests;
  let text;
  let className = "";
  try {
    const size = await call("POST", "v1/size", settings());
    text = `Takes ${formatSize(size.memory_bytes)} of memory, ${size.bits_per_key} bits a key`;
    if (size.memory_bytes > freeBytes) {
      text += `, but only ${formatSize(freeBytes)} is free`;
      className = "warn";
    }
  } catch (error) {
    [text, className] = [error.message, "bad"];
  }
  if (request === sizeRequests) setText(byId("size"), text, className);
}

async function create() {
  const name = byId("name").value;
  setText(byId("create-result"), "Creating…", "quiet");
  await call("PUT", filterPath(name), settings());
  await reveal(name);
  return `The filter "${name}" is ready.`;
}

async function tryKey(action) {
  const name = chosenName();
  // Without create=false, an add would bring back a filter that was just deleted.
  const path = filterPath(name, action === "add" ? "add?create=false" : "check");
  const { added, present } = await call("POST", path, { key: byId("key").value });
  if (name !== chosenName()) return "";
  // Anything else, such as a proxy's own page, must not pass for "absent".
  if (typeof (added ?? present) !== "boolean") throw new Error("The reply holds no answer.");
  if (action === "add") return added ? "Added: certainly new." : "Probably seen before.";
  return present ? "Probably present." : "Certainly absent.";
}

function onSubmit(form, result, act) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    setText(result, "");
    try {
      setText(result, await act(event.submitter?.value), "");
    } catch (error) {
      setText(result, error.message, "bad");
    }
  });
}

export function setFreeMemory(bytes) {
  freeBytes = bytes;
}

/** Offers only what the token may do. */
export function suitGrant({ role, prefix }) {
  byId("add").disabled = role === "read";
  byId("try-limit").hidden = role !== "read";
  byId("create-button").disabled = role !== "admin";
  byId("create-limit").hidden = role === "admin";
  byId("name").placeholder = prefix && `${prefix}…`;
}

export function setUpForms() {
  onSubmit(byId("create"), byId("create-result"), create);
  onSubmit(byId("try"), byId("try-result"), tryKey);
  byId("key").addEventListener("input", () => setText(byId("try-result"), ""));
  byId("create").addEventListener("input", () => {
    suitKind();
    setText(byId("create-result"), "");
    clearTimeout(typingTimer);
    typingTimer = setTimeout(showSize, TYPING_PAUSE_MS);
  });
}
