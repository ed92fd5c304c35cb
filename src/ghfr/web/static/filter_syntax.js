// Parses and formats metadata filter conditions, such as "eyes=brown,green" and "born=1970..1980".

import { normalizeColumnName } from "./format.js";

/**
 * Quote `value` as in CSV if it contains a comma or starts with a quotation mark.
 * @param {string} value
 */
export const quoteValue = (value) => (/^"|,/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);

/** @param {string} value */
const unquoteValue = (value) => (/^".*"$/s.test(value) ? value.slice(1, -1).replaceAll('""', '"') : value);

/**
 * Return the unquoted values of a comma-separated `operand`.
 * @param {string} operand
 */
export function splitValues(operand) {
  return [...operand.matchAll(/\s*("(?:[^"]|"")*"|[^,]+)/g)].map(([, value]) => unquoteValue(value.trim()));
}

/**
 * Return the parts of `condition`, which are all empty if it is empty or malformed.
 * @param {string} condition
 */
export function parseCondition(condition) {
  const [, column = "", operator = "", operand = ""] = condition.match(/^([^=!<>]+)(!=|<=|>=|=|<|>)(.*)$/s) ?? [];
  return { column: normalizeColumnName(column), operator, operand: operand.trim() };
}

/**
 * Return the inclusive bounds of `condition`, with "" for an open end, or null if two bounds cannot express it.
 * @param {string} condition
 * @returns {[lower: string, upper: string] | null}
 */
export function parseRange(condition) {
  const { operator, operand } = parseCondition(condition);
  if (!operator) return ["", ""];
  if (operator === ">=") return [operand, ""];
  if (operator === "<=") return ["", operand];
  if (operator !== "=" || splitValues(operand).length !== 1) return null;
  const [lower, upper = lower] = unquoteValue(operand).split("..");
  return [lower, upper];
}

/**
 * Return the condition that `column` is between `lower` and `upper`, or "" if both are empty.
 * @param {string} column
 * @param {string} lower
 * @param {string} upper
 */
export function formatRangeCondition(column, lower, upper) {
  if (lower && upper) return `${column}=${quoteValue(lower === upper ? lower : `${lower}..${upper}`)}`;
  if (lower) return `${column}>=${lower}`;
  return upper ? `${column}<=${upper}` : "";
}

/**
 * Return the condition that `column` has one of `values`, or "" if there are none.
 * @param {string} column
 * @param {string[]} values
 */
export function formatChoiceCondition(column, values) {
  return values.length ? `${column}=${values.map(quoteValue).join(",")}` : "";
}

/**
 * Return the condition for free `text`, which may start with an operator, or "" if it is empty.
 * @param {string} column
 * @param {string} text
 */
export function formatTextCondition(column, text) {
  if (!text) return "";
  return /^(!=|[=<>])/.test(text) ? column + text : `${column}=${text}`;
}
