export class Refusal extends Error {
  constructor(status, details) {
    super(details.error);
    Object.assign(this, details, { status });
  }
}

// Ids in crawled data are often too long for a float.
const keepDigits = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;

export async function call(method, path, body) {
  const headers = { "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Refusal(0, { error: "The server does not answer." });
  });
  const isJson = response.headers.get("Content-Type") === "application/json";
  const value = isJson ? JSON.parse(await response.text(), keepDigits) : null;
  if (!response.ok) throw new Refusal(response.status, value ?? { error: `The server answered ${response.status}.` });
  return value;
}
