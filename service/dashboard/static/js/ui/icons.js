// Line icons, on a grid of 16.

import { svg } from "./dom.js";

const PATHS = {
  check: "M3 8.5l3.2 3.2L13 4.8",
  close: "M4 4l8 8M12 4l-8 8",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  edit: "M3 13l.6-2.8 7-7 2.2 2.2-7 7zM9.2 4.6l2.2 2.2",
  info: "M8 1.8a6.2 6.2 0 100 12.4A6.2 6.2 0 008 1.8zM8 7.5V11M8 5v.1",
  left: "M10 3.5L5.5 8l4.5 4.5",
  lock: "M3.5 7.2h9v6.3h-9zM5.5 7.2V5a2.5 2.5 0 015 0v2.2",
  print: "M4.5 6V2.5h7V6M4.5 11.5h-2V6h11v5.5h-2M4.5 9.5h7v4h-7z",
  right: "M6 3.5L10.5 8 6 12.5",
  scissors: "M4 2.7a1.8 1.8 0 100 3.6 1.8 1.8 0 000-3.6zM4 9.7a1.8 1.8 0 100 3.6 1.8 1.8 0 000-3.6zM5.5 5.5L14 12M5.5 10.5L14 4",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.4 10.4l3.1 3.1",
  terminal: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3.2M8 11.6v.1",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
