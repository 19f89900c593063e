// @ts-nocheck
import { unsafeUniformIntDistribution, xoroshiro128plus } from 'pure-rand';

export function seededRandom(seed) {
  const generator = xoroshiro128plus(seed);
  // Its first numbers follow the seed closely.
  generator.unsafeJump();
  const below = (limit) => unsafeUniformIntDistribution(0, limit - 1, generator);
  return { below, pick: (list) => list[below(list.length)] };
}
