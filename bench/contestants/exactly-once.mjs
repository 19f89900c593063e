// This package with `exactlyOnce`, to show what the option costs.
import { connect as connectPlainly } from './seed-redis-native.mjs';

/** @type {typeof connectPlainly} */
export const connect = (tuning) => connectPlainly({ ...tuning, exactlyOnce: true });
