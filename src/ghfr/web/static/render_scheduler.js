// Schedules the "render" event. Replacing an element between pointerdown and pointerup would cancel its click, so
// rendering is suspended for that interval.

import { emitEvent } from "./events.js";

const MAX_SUSPENSION_MS = 3000; // in case no pointerup arrives

/** @type {number | undefined} */
let suspensionTimer;
let isRenderPending = false;

/** Emit "render" now, or when rendering resumes if it is suspended. */
export function requestRender() {
  if (suspensionTimer) isRenderPending = true;
  else emitEvent("render");
}

/** Defer rendering until `resumeRendering` is called, or for at most MAX_SUSPENSION_MS. */
export function suspendRendering() {
  clearTimeout(suspensionTimer);
  suspensionTimer = setTimeout(resumeRendering, MAX_SUSPENSION_MS);
}

/** End a suspension, and render once if any render was requested during it. */
export function resumeRendering() {
  clearTimeout(suspensionTimer);
  suspensionTimer = undefined;
  if (isRenderPending) requestRender();
  isRenderPending = false;
}
