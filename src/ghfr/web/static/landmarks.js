// Decides whether two sets of landmarks are on the same face.

/** @import { Landmarks, Point } from "./types.js" */

/**
 * Return the Euclidean distance between two points.
 * @param {Point} start
 * @param {Point} end
 */
const getDistance = ([startX, startY], [endX, endY]) => Math.hypot(endX - startX, endY - startY);

/**
 * Return the midpoint of the eyes in `landmarks`, their distance, and the roll angle in radians.
 * @param {Landmarks} landmarks
 * @returns {{ center: Point, distance: number, angle: number }}
 */
export function measureEyes([leftEye, rightEye]) {
  const [[leftX, leftY], [rightX, rightY]] = [leftEye, rightEye];
  return {
    center: [(leftX + rightX) / 2, (leftY + rightY) / 2],
    distance: getDistance(leftEye, rightEye),
    angle: Math.atan2(rightY - leftY, rightX - leftX),
  };
}

/**
 * Return the fraction of `landmarks` that are more than one eye distance from their counterpart in `reference`.
 * @param {Landmarks} reference
 * @param {Landmarks} landmarks
 */
export function getDisplacedFraction(reference, landmarks) {
  const eyeDistance = measureEyes(reference).distance;
  const distances = landmarks.slice(0, reference.length).map((point, index) => getDistance(point, reference[index]));
  return distances.filter((distance) => distance > eyeDistance).length / distances.length;
}

/**
 * Return the index in `faces` of the face that the majority of `landmarks` are on, or -1.
 * @param {Landmarks[]} faces
 * @param {Landmarks | null} landmarks
 */
export function findFaceIndex(faces, landmarks) {
  if (!landmarks?.length) return -1;
  const fractions = faces.map((face) => getDisplacedFraction(face, landmarks));
  const minFraction = Math.min(...fractions);
  return minFraction < 0.5 ? fractions.indexOf(minFraction) : -1;
}
