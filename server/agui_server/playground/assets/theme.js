// Light or dark: the system's choice, until the person makes their own.

import { byId } from "./dom.js";
import { recall, remember } from "./storage.js";

export function startTheme() {
  const { dataset } = document.documentElement;
  dataset.theme = recall("localStorage", "theme") ?? "";
  byId("theme").addEventListener("click", () => {
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = dark ? "light" : "dark";
    remember("localStorage", "theme", dataset.theme);
  });
}
