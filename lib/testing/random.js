'use strict';

const { createHash } = require('node:crypto');

/** A seed gives the same numbers on any machine. @param {number} seed */
function seededRandom(seed) {
  let drawn = 0;
  /** From 0 up to, but not including, 1. */
  const fraction = () =>
    createHash('sha256').update(`${seed}:${drawn++}`).digest().readUIntBE(0, 6) / 2 ** 48;
  const below = (/** @type {number} */ limit) => Math.floor(fraction() * limit);
  /** @type {<Item>(list: readonly Item[]) => Item} */
  const pick = (list) => list[below(list.length)];
  return { fraction, below, pick };
}

module.exports = { seededRandom };
