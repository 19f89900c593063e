/** A local Upstash for tests, in front of the `redis-server` on `PATH`. It fails on demand. */

/**
 * `'429'`, `'503'`, `'timeout'` and `'reset'` run nothing. `'lost-reply'` runs the request and then
 * closes the connection. `'late'` answers 504, and runs the request at `landLateRequests()`.
 */
export type FaultKind = '429' | '503' | 'timeout' | 'reset' | 'lost-reply' | 'late';

export interface FailOptions {
  /** How many requests receive the fault. Default 1. `Infinity` means every request. */
  times?: number | undefined;
  /**
   * Chooses a request by its commands, such as `[['INCR', 'visits']]`, even when they are sent
   * inside the guard. Each name is in upper case. By default the next request is chosen.
   */
  when?: ((commands: string[][]) => boolean) | undefined;
  /** The fault may go unused. By default `stop()` rejects if the fault was never played. */
  optional?: boolean | undefined;
}

export interface DatabaseOptions {
  /** From 0 to 1: the share of requests that receive a random fault. Default 0. */
  faultRate?: number | undefined;
  /** One seed gives the same faults to the same series of requests. Default 1. */
  seed?: number | undefined;
  /** By default any free port. */
  port?: number | undefined;
}

/**
 * Supports `await using`. The type is conditional so that it also compiles without that feature.
 */
export type Disposal = SymbolConstructor extends { readonly asyncDispose: infer Key extends symbol }
  ? Record<Key, () => Promise<void>>
  : unknown;

export type Database = Disposal & {
  readonly url: string;
  readonly token: string;
  /** The two variables in which a client, or a child process, finds the database. */
  readonly env: { UPSTASH_REDIS_REST_URL: string; UPSTASH_REDIS_REST_TOKEN: string };
  /** Queues a fault for a coming request. Queued faults are applied in order. */
  fail(kind: FaultKind, options?: FailOptions): void;
  /** Runs the late requests, oldest first, and gives their number. */
  landLateRequests(): Promise<number>;
  /**
   * Ends the server and removes its files. Then rejects if a `when` threw, or if a staged fault was
   * never played.
   */
  stop(): Promise<void>;
};

/** Starts an empty database on 127.0.0.1. Rejects if there is no `redis-server`. */
export function startDatabase(options?: DatabaseOptions): Promise<Database>;
