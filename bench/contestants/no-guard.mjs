// This package with `exactlyOnce: false`, to show what the default costs.
import { connect as connectSafely } from './seed-redis-native.mjs';

/** @type {typeof connectSafely} */
export const connect = (tuning) => connectSafely({ ...tuning, exactlyOnce: false });
