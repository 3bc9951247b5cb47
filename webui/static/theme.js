// Not a module: it must run before the first paint.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement.dataset;
  const apply = () => (root.bsTheme = localStorage.theme ?? (system.matches ? "dark" : "light"));
  apply();
  system.addEventListener("change", apply);
  document.addEventListener("click", (event) => {
    if (event.target.id !== "theme") return;
    localStorage.theme = root.bsTheme === "dark" ? "light" : "dark";
    if ((localStorage.theme === "dark") === system.matches) delete localStorage.theme;
    apply();
  });
}
