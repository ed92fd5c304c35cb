// Text formatting of numbers, times and column names.

/** @param {number} count */
export const formatInteger = (count) => count.toLocaleString("en");

/**
 * Return `count` followed by the noun that agrees with it.
 * @param {number} count
 * @param {string} singular
 */
export function formatCount(count, singular, plural = `${singular}s`) {
  return `${formatInteger(count)} ${count === 1 ? singular : plural}`;
}

/** @param {number} count */
export const formatSubjectCount = (count) => formatCount(count, "person", "people");

/**
 * Return `value` with an explicit sign and `digitCount` decimals.
 * @param {number} value
 * @param {number} digitCount
 */
export const formatSigned = (value, digitCount) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(digitCount);

/**
 * Return an ISO 8601 `timestamp` as "YYYY-MM-DD hh:mm:ss".
 * @param {string} timestamp
 */
export const formatTimestamp = (timestamp) => String(timestamp).slice(0, 19).replace("T", " ");

/**
 * Return an ISO 8601 UTC `timestamp` as "YYYY-MM-DD hh:mm UTC".
 * @param {string} timestamp
 */
export const formatShortTimestamp = (timestamp) => `${formatTimestamp(timestamp).slice(0, 16)} UTC`;

/**
 * Join the truthy `details` with middle dots.
 * @param {(string | false | 0 | null | undefined)[]} details
 */
export const joinDetails = (details) => details.filter(Boolean).join(" · ");

/** @param {string} column */
export const formatColumnLabel = (column) => column.replaceAll("_", " ");

/**
 * Return `name` as the server spells metadata columns: in lowercase, with underscores.
 * @param {string} name
 */
export function normalizeColumnName(name) {
  const lowercaseName = name.trim().toLowerCase();
  return lowercaseName.replace(/[\s-]+/g, "_");
}
