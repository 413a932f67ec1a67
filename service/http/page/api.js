// Calls to the server. Paths are relative, so the page also works under a proxy's path prefix.

const TOKEN_ITEM = "bloomgate-token";
const TIMEOUT_MS = 10000;

export const token = {
  get: () => sessionStorage.getItem(TOKEN_ITEM),
  set: (text) => sessionStorage.setItem(TOKEN_ITEM, text),
  forget: () => sessionStorage.removeItem(TOKEN_ITEM),
};

/** `code` is that of the server's problem document, or "unreachable" if none came. */
export class ApiError extends Error {
  constructor(code, detail) {
    super(detail.charAt(0).toUpperCase() + detail.slice(1));
    this.code = code;
  }
}

/** Resolves to the reply's JSON, or to its text if it has another type. */
export async function call(method, path, body) {
  // The browser's own choice, text/plain, means a key on each line, so JSON would be rejected.
  const headers = { "Content-Type": "application/json" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  let reply;
  let content;
  try {
    reply = await fetch(path, {
      method,
      headers,
      body: body && JSON.stringify(body),
      // Creating a large filter takes as long as its memory takes to map.
      signal: method === "PUT" ? null : AbortSignal.timeout(TIMEOUT_MS),
    });
    const isJson = reply.headers.get("Content-Type")?.includes("json");
    content = await (isJson ? reply.json() : reply.text());
  } catch {
    throw new ApiError("unreachable", "the server does not answer");
  }
  if (reply.ok) return content;
  throw new ApiError(content.code ?? "unreachable", content.detail ?? `HTTP ${reply.status}`);
}

export function filterPath(name, action) {
  // A browser takes these for steps in the path, however they are encoded.
  if (name === "." || name === "..") {
    throw new ApiError("invalid", `a browser cannot reach a filter named "${name}"`);
  }
  return `v1/filters/${encodeURIComponent(name)}${action ? `/${action}` : ""}`;
}

/** The server's own metrics by name, less "bloomgate_", each summed over its labels. */
export async function readTotals() {
  const totals = {};
  const text = await call("GET", "metrics");
  for (const line of text.split("\n")) {
    const name = /^bloomgate_(?!filter_)(\w+)/.exec(line)?.[1];
    if (name) totals[name] = (totals[name] ?? 0) + Number(line.slice(line.lastIndexOf(" ")));
  }
  return totals;
}
