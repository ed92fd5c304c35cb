// The label of a candidate whose image is enrolled under several subjects.

import { createElement } from "./dom.js";
import { formatInteger } from "./format.js";

/**
 * Return a label that names the first `maxCount` of `subjects` and counts the rest, or null if there are none.
 * @param {string[]} subjects
 * @param {number} maxCount
 */
export function createSharedImageLabel(subjects, maxCount) {
  if (!subjects.length) return null;
  const names = subjects
    .slice(0, maxCount)
    .map((subject, index) => [index > 0 && ", ", createElement("bdi", {}, subject)]);
  const remainder = subjects.length > maxCount && ` and ${formatInteger(subjects.length - maxCount)} more`;
  return createElement("span.shared-image", { title: subjects.join(", ") }, "Same image as ", names, remainder);
}
