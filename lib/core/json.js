'use strict';
// Extends `JSON.parse` and `JSON.stringify` for a client. src/node/values.rs says when it applies.

/** An object of these classes loses nothing in JSON, even if it has no members. */
const KEPT_CLASSES = new Set(['Object', 'Module', 'Number', 'String', 'Boolean']);

/** @param {string} text @param {string} mark the start of each string that stands for a `bigint` */
const parseMarked = (text, mark) =>
  JSON.parse(text, (_, value) =>
    typeof value === 'string' && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );

/**
 * Writes a `bigint` as its digits. A value without a `bigint` takes the fast path.
 * @param {unknown} value
 */
function stringifyExactly(value) {
  try {
    return JSON.stringify(value);
  } catch (thrown) {
    if (!String(Object(thrown).message).includes('BigInt')) throw thrown;
    const mark = require('node:crypto').randomUUID();
    const marked = JSON.stringify(value, (_, member) =>
      typeof member === 'bigint' ? mark + member : member,
    );
    return marked.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1');
  }
}

/** Returns the value's class name, such as `Map` or `Object`. @param {unknown} value */
const classOf = (value) => Object.prototype.toString.call(value).slice('[object '.length, -1);

/**
 * Finds a number or a date that is written as `null`, or a built-in object that is written as `{}`.
 * @param {any} member
 * @param {string | number} [name] which a `toJSON` is given
 * @returns {{ path: string, member: unknown } | undefined}
 */
function lostMember(member, name = '') {
  if (typeof member === 'number') return Number.isFinite(member) ? undefined : { path: '', member };
  if (typeof member !== 'object' || member === null) return undefined;
  if (typeof member.toJSON !== 'function') return lostInside(member);
  if (classOf(member) === 'Date') return Number.isNaN(+member) ? { path: '', member } : undefined;
  const form = member.toJSON(String(name));
  return typeof form === 'object' && form !== null ? lostInside(form) : lostMember(form);
}

/** @param {any} object @returns {ReturnType<typeof lostMember>} */
function lostInside(object) {
  if (Array.isArray(object)) {
    for (let index = 0; index < object.length; index += 1) {
      const lost = lostMember(object[index], index);
      if (lost) return { ...lost, path: `[${index}]${lost.path}` };
    }
    return undefined;
  }
  const names = Object.keys(object);
  for (const name of names) {
    const lost = lostMember(object[name], name);
    if (lost) return { ...lost, path: `.${name}${lost.path}` };
  }
  const isKept = names.length > 0 || KEPT_CLASSES.has(classOf(object));
  return isKept ? undefined : { path: '', member: object };
}

module.exports = { classOf, lostMember, parseMarked, stringifyExactly };
