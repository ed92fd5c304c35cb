// Operations on candidate lists. One candidate is one image, which may be enrolled under several subjects.

/** @import { CandidateDetail, CandidateList } from "./types.js" */

/**
 * Return the photos of a candidate: one for each subject of its image.
 * @param {CandidateDetail} detail
 */
export const getCandidatePhotos = (detail) => [detail.photo, ...detail.other_photos];

/**
 * Return the IDs of all photos in `candidateList`.
 * @param {CandidateList | null | undefined} candidateList
 */
export function getPhotoIds(candidateList) {
  return candidateList?.details.flatMap(getCandidatePhotos).map((photo) => photo.id) ?? [];
}

/**
 * Return a copy of `candidateList` without the photos `photoIds`. A rank remains while its image has any subject.
 * @param {CandidateList} candidateList
 * @param {number[]} photoIds
 * @returns {CandidateList}
 */
export function excludePhotos(candidateList, photoIds) {
  const candidates = [];
  const details = [];
  const removedRanks = [...candidateList.search.removed];
  for (const [index, candidate] of candidateList.result.candidates.entries()) {
    const detail = candidateList.details[index];
    const [photo, ...otherPhotos] = getCandidatePhotos(detail).filter(({ id }) => !photoIds.includes(id));
    if (photo) {
      const otherSubjects = otherPhotos.map(({ subject }) => subject);
      candidates.push({ ...candidate, subject: photo.subject, other_subjects: otherSubjects });
      details.push({ ...detail, photo, other_photos: otherPhotos });
    } else {
      removedRanks.push(candidate.rank);
    }
  }
  return {
    ...candidateList,
    result: { ...candidateList.result, candidates },
    details,
    search: { ...candidateList.search, removed: removedRanks },
  };
}
