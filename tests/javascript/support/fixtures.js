// Factories of landmarks, photos, probes and search responses.

import { Probe } from "#static/probe.js";
import { addProbe, selectProbe } from "#static/state.js";

/** Return five landmarks with an eye distance of 40, shifted right by `offsetX`. */
export function makeLandmarks(offsetX = 0) {
  const xCoordinates = [100, 140, 120, 105, 135];
  const yCoordinates = [100, 100, 125, 150, 150];
  return xCoordinates.map((x, index) => [x + offsetX, yCoordinates[index]]);
}

export const makePhoto = (id, subject = `subject-${id}`) => ({ id, subject, landmarks: null, metadata: {} });

/** Return a search response with one candidate for each array of photos that share an image. */
export function makeSearchResponse(photosByCandidate, searchMetadata = {}) {
  return {
    result: { candidates: photosByCandidate.map(([{ subject }], index) => ({ rank: index + 1, subject })) },
    details: photosByCandidate.map(([photo, ...otherPhotos]) => ({ photo, other_photos: otherPhotos })),
    search: { id: null, version: "1", removed: [], ...searchMetadata },
  };
}

/** Add and select a probe that has landmarks. */
export function addSelectedProbe(name = "sketch.png") {
  const probe = new Probe({ landmarks: makeLandmarks() }, { name, file: new File(["pixels"], name), page: 1 });
  addProbe(probe);
  selectProbe(probe);
  return probe;
}

/** Add and select a combination of `parts`. */
export function addSelectedCombination(parts) {
  const combination = new Probe({}, { parts });
  addProbe(combination);
  selectProbe(combination);
  return combination;
}
