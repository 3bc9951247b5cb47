// Suggestions while typing.
import { byId } from "./dom.js";

const box = byId("q");
let asking = null;

box.addEventListener("input", async () => {
  asking?.abort();
  asking = new AbortController();
  try {
    const response = await fetch(`/api/suggestions?${new URLSearchParams(new FormData(box.form))}`, asking);
    const titles = response.ok ? await response.json() : [];
    // A browser lists only the options that hold the typed text, in their value or their label.
    const holds = (title) => title.toLowerCase().includes(box.value.toLowerCase());
    byId("suggestions").replaceChildren(...titles.map((title) => new Option(holds(title) ? "" : box.value, title)));
  } catch {
    // Overtaken by the next key. Searching says if the server is away.
  }
});
