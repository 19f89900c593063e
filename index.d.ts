/**
 * An Upstash Redis client for batch jobs.
 *
 * Credentials come from `UPSTASH_REDIS_REST_URL` and `UPSTASH_REDIS_REST_TOKEN`, or else from
 * `KV_REST_API_URL` and `KV_REST_API_TOKEN`, read at every call. No async helper throws
 * synchronously.
 *
 * "Retried" means three attempts, 1 s and then 2 s apart (longer if a 429 asks for it), after any
 * failure but bad input, the statuses in {@link PERMANENT_4XX_STATUSES} and an invalid command.
 */

// Options

/** Give both or neither, so that a token is never sent to another database. */
export type Credentials = { url: string; token: string } | { url?: undefined; token?: undefined };

export interface RetryOptions {
  /** Attempts after the first. Default 2, or 6 for the bulk methods and `dump`. */
  retries?: number | undefined;
  /** The wait before the first retry, which doubles for each later retry. Default 1000. */
  baseDelayMs?: number | undefined;
  /** From 0 to 1: the largest fraction of a wait that is added at random. Default 0. */
  jitter?: number | undefined;
  /** The limit on one request, body included. The default depends on the helper. */
  timeoutMs?: number | undefined;
  /** The limit on the whole call, queues and waits included. Default `Infinity`. */
  deadlineMs?: number | undefined;
  /** Sends an unanswered read or guarded write again after this long. Default `Infinity`. */
  hedgeAfterMs?: number | undefined;
  /** Lets calls of one tick share a request. Default false, or true for {@link createClient}. */
  autoPipeline?: boolean | undefined;
  /**
   * Keeps a write from landing late or twice, so that any write can be retried. `true` also warns
   * of each kind of write that cannot be protected, and `'auto'` only if harm is possible. Default `'auto'`,
   * but false for a stub or a local mock.
   */
  exactlyOnce?: boolean | 'auto' | undefined;
}

export interface Cancellable {
  /** Ends the call at once with the signal's reason, or with the helper's failure value. */
  signal?: AbortSignal | undefined;
  /** From {@link withLock}. Redis applies the write only while that lock is held. */
  lock?: Lock | undefined;
}

/** Options for one call. They override {@link configure}. */
export type CallOptions = RetryOptions & Credentials & Cancellable;

export interface Logger {
  log(line: string): unknown;
  warn(line: string): unknown;
  error(line: string): unknown;
}

export type Settings = RetryOptions &
  Credentials & {
    /** `'fetch'` goes through `globalThis.fetch` and `setTimeout`, for tests that replace them. */
    transport?: 'native' | 'fetch' | undefined;
    /** Default `console`. `false` turns logging off. */
    logger?: Logger | false | undefined;
    /**
     * Whether {@link atomicPublish} writes a staging copy first. Default false, or true for a mock
     * server.
     */
    staging?: boolean | undefined;
    /**
     * Whether {@link extendExistingTtl} leaves a longer TTL alone. Default true, or false for a
     * mock server.
     */
    neverShorten?: boolean | undefined;
    /**
     * Renews a lock from {@link acquireLock} or {@link acquireLockSafely} until it is released.
     * Default false.
     */
    renewLocks?: boolean | undefined;
  };

/**
 * Merges `settings` into this thread's settings. `undefined` restores an option's default.
 * Throws a `TypeError`, and changes nothing, if an option is unknown or bad.
 */
export function configure(settings: Settings): void;

/** The totals of a client's HTTP requests. */
export interface Stats {
  /** All requests, including retries and hedges. */
  requests: number;
  retries: number;
  hedges: number;
  /** Requests that failed, even if the call later succeeded. */
  failures: number;
  /** Commands as Upstash bills them, not counting the commands inside your own scripts. */
  billedCommands: number;
  requestBytes: number;
  responseBytes: number;
}

/** What the top-level helpers and {@link wrapFetch} have cost so far, in this thread. */
export function stats(): Stats;

// Errors

/** An error that this package creates. A property that does not apply is absent. */
export interface RedisError extends Error {
  /** Attempts that were begun. 0 means that nothing was sent. */
  attempts: number;
  /** Trying the call again is useless or harmful. {@link withRetry} obeys this flag. */
  nonRetryable?: true;
  /** Redis may have run the command, or some of the commands. */
  mayHaveRun?: true;
  /** The server's own `error`, if it gave one. */
  redisError?: string;
  httpStatus?: number;
  /** The wait that a 429 response asked for. */
  retryAfterMs?: number;
  /** For a `fetch failed` error, the cause has a code such as `ECONNRESET`. */
  cause?: Error & { code?: string };
}

/** Any error of this package. A call that takes many items adds its progress to the error. */
export type CaughtError = RedisError &
  Partial<PipelineError & ExtraKeysError & BulkError & ScanError>;

/**
 * Whether this package created `error`. An exception from your code, or a signal's reason, gives
 * false.
 */
export function isRedisError(error: unknown): error is CaughtError;

// Commands

export type Command = readonly (string | number | bigint | boolean)[];

/** A command that is sent on its own may have one binary argument. */
export type LoneCommand = readonly (Command[number] | ArrayBufferView | ArrayBuffer)[];

export interface CommandOptions {
  /** The text that starts each error message. */
  label?: string | undefined;
  /** Whether the command is safe to run twice. By default this is inferred from the command. */
  idempotent?: boolean | undefined;
}

export interface LoneCommandOptions extends CommandOptions {
  /** Gives each string of the result as a `Buffer`. */
  bytes?: boolean | undefined;
}

/**
 * Runs one command, 15 s an attempt.
 *
 * Any command is retried after a 429 or a failure to connect. After other failures it is retried
 * only if it is idempotent (reads, plain `SET`, `DEL` and the like), or under `exactlyOnce`.
 * An integer past 2^53 is a `bigint`, on the native transport.
 * Rejects with the last attempt's error, which is `nonRetryable` if there was a retry.
 */
export function redisCommand<Result = unknown>(
  url: string,
  token: string,
  command: LoneCommand,
  options?: LoneCommandOptions & RetryOptions & Cancellable,
): Promise<{ result: Result }>;

export interface Progress {
  done: number;
  total: number;
}

export interface BatchOptions {
  /** The largest request body. A larger command is sent on its own. Default 1,000,000. */
  maxBytes?: number | undefined;
  /**
   * Called, but not awaited, as commands finish. If the callback throws, the call rejects with that
   * exception.
   */
  onProgress?: ((progress: Progress) => void) | undefined;
}

export type PipelineOptions = CallOptions &
  CommandOptions &
  BatchOptions & {
    /** Sends one `/multi-exec` transaction, however large. */
    atomic?: boolean | undefined;
    /** Resolves with `{ error }` entries, in place of rejecting. */
    keepErrors?: boolean | undefined;
  };

export type PipelineEntry<Result = unknown> =
  { result: Result; error?: undefined } | { error: string; result?: undefined };

/** The counts divide the commands, in order: first run, then unconfirmed, then unsent. */
export interface PipelineError extends RedisError {
  /** One entry for each command that ran. */
  results: PipelineEntry[];
  ranCount: number;
  /** How many of the following commands may have run. */
  unconfirmedCount: number;
  /** How many remaining commands did not reach Redis. */
  unsentCount: number;
}

/**
 * With a tuple, as in `pipeline<[number, string | null]>`, each command's result has its own type.
 */
export function redisPipeline<Results extends readonly [unknown, ...unknown[]]>(
  commands: { readonly [At in keyof Results]: Command },
  options?: PipelineOptions & { keepErrors?: false | undefined },
): Promise<{ -readonly [At in keyof Results]: { result: Results[At] } }>;
/** The same, with `keepErrors`. */
export function redisPipeline<Results extends readonly [unknown, ...unknown[]]>(
  commands: { readonly [At in keyof Results]: Command },
  options: PipelineOptions,
): Promise<{ -readonly [At in keyof Results]: PipelineEntry<Results[At]> }>;
/**
 * Runs commands in order, in requests of at most 1,000 commands, and gives an entry for each.
 *
 * A request is retried by {@link redisCommand}'s rule, applied to all its commands. Rejects with a
 * {@link PipelineError} when a request fails, or at the end if Redis refused a command.
 */
export function redisPipeline<Result = unknown>(
  commands: readonly Command[],
  options?: PipelineOptions & { keepErrors?: false | undefined },
): Promise<{ result: Result }[]>;
/** With `keepErrors`, a refused command gives an `{ error }` entry instead of a rejection. */
export function redisPipeline<Result = unknown>(
  commands: readonly Command[],
  options: PipelineOptions,
): Promise<PipelineEntry<Result>[]>;

// Writes

/** A positive whole number, as a number or a string. */
export type Ttl = number | string;

export interface ContentAge {
  newestItemAt?: number | null | undefined;
  oldestItemAt?: number | null | undefined;
  maxContentAgeMin?: number | undefined;
}

/**
 * When this metadata is given, the stored value is `{ _seed, data }`. Other fields are left out.
 */
export interface EnvelopeMeta extends ContentAge {
  /** Readers unwrap an envelope only if this is a number. */
  fetchedAt?: number | undefined;
  recordCount?: number | undefined;
  sourceVersion?: string | undefined;
  schemaVersion?: number | undefined;
  state?: string | undefined;
  failedDatasets?: readonly string[] | null | undefined;
  errorReason?: string | null | undefined;
  groupId?: string | null | undefined;
}

/**
 * Stores `JSON.stringify(data)` for `ttl` seconds. Retried, 10 s an attempt.
 * Rejects on bad input, and with the last attempt's error.
 */
export function writeExtraKey(
  key: string,
  data: unknown,
  ttl: Ttl,
  envelopeMeta?: EnvelopeMeta | null,
  options?: CallOptions,
): Promise<void>;

export interface ExtraKey {
  key: string;
  data: unknown;
  ttl: Ttl;
  envelopeMeta?: EnvelopeMeta | null | undefined;
}

export type ExtraKeysOptions = CallOptions &
  BatchOptions & {
    /**
     * Uses one transaction, so readers see all of the keys or none. If the transaction is too
     * large, nothing is written.
     */
    atomic?: boolean | undefined;
  };

/** The first failure, with the outcome for every key. */
export interface ExtraKeysError extends RedisError {
  writtenKeys: string[];
  failures: { key: string; error: RedisError }[];
}

/**
 * Stores what {@link writeExtraKey} would, in few requests. For a repeated key the last entry wins.
 *
 * Only the keys that failed are retried. Rejects before sending anything if an entry is bad, and
 * with an {@link ExtraKeysError} if a key stays unwritten.
 */
export function writeExtraKeys(
  entries: readonly ExtraKey[],
  options?: ExtraKeysOptions,
): Promise<void>;

export type PublishOptions<Data> = CallOptions & {
  envelopeMeta?: EnvelopeMeta | null | undefined;
  /** This hook is awaited after `validate`, and may change the data. */
  beforePublish?: ((data: Data) => unknown) | undefined;
  /**
   * Whether to write a staging copy first, which doubles the upload. Default false, or true for a
   * mock server.
   */
  staging?: boolean | undefined;
};

export type PublishResult =
  | { payloadBytes: number; recordCount: number | null; skipped?: undefined }
  | { payloadBytes: 0; skipped: true; recordCount?: undefined };

/**
 * Replaces a canonical value, unless `validate`, which may be async, refuses the data. Without
 * `ttl` the key never expires.
 *
 * The write is retried, 15 s a command, together with any staging write. Rejects on bad input,
 * above 5 MiB, with a hook's own exception, and with the last attempt's error.
 */
export function atomicPublish<Data>(
  key: string,
  data: Data,
  validate?: ((data: Data) => unknown) | null,
  ttl?: Ttl | null,
  options?: PublishOptions<Data>,
): Promise<PublishResult>;

// Meta

/**
 * Records when `dataKey` was seeded. The record lasts a week, and its key is `seed-meta:` followed
 * by `dataKey` without its `:v<n>` suffix. Retried, 5 s an attempt. Gives false and a warning on an
 * HTTP failure, and rejects on any other failure.
 */
export function writeSeedMeta(
  dataKey: string,
  recordCount?: number | null,
  metaKey?: string | null,
  metaTtl?: Ttl | null,
  coverage?: unknown,
  extra?: object | null,
  options?: CallOptions,
): Promise<boolean>;

/** {@link writeExtraKey}, then {@link writeSeedMeta}. Each retries and rejects as it does alone. */
export function writeExtraKeyWithMeta(
  key: string,
  data: unknown,
  ttl: Ttl,
  recordCount?: number | null,
  metaKey?: string | null,
  metaTtl?: Ttl | null,
  coverage?: unknown,
  options?: CallOptions,
): Promise<boolean>;

export interface FreshnessMetadata extends ContentAge {
  fetchedAt: number;
  recordCount: number;
  sourceVersion: string;
  [patched: string]: unknown;
}

/**
 * Writes `seed-meta:<domain>:<resource>` for the longer of a week and `ttl`, and gives the value.
 * Retried, 15 s an attempt. Rejects on bad input, and with the last attempt's error.
 */
export function writeFreshnessMetadata(
  domain: string,
  resource: string,
  count: number,
  source?: string | null,
  ttl?: Ttl | null,
  fetchedAt?: number | null,
  contentAge?: ContentAge | null,
  patch?: object | null,
  options?: CallOptions,
): Promise<FreshnessMetadata>;

/** {@link writeFreshnessMetadata} with its retries. Never rejects: it warns and gives null. */
export function writeFreshnessMetadataSafely(
  ...args: Parameters<typeof writeFreshnessMetadata>
): Promise<FreshnessMetadata | null>;

// TTLs

export type ExtendOptions = CallOptions & {
  /**
   * A key with a longer TTL, or none, is left alone and counts as extended. Default true, or false
   * for a mock server.
   */
  neverShorten?: boolean | undefined;
};

/**
 * Sets each key's TTL (600 s by default), and gives true only if every key existed.
 * Retried, 10 s an attempt, but never for a missing key. Never rejects: it logs and gives false.
 */
export function extendExistingTtl(
  keys: Iterable<string> | string | null | undefined,
  ttlSeconds?: Ttl,
  options?: ExtendOptions,
): Promise<boolean>;

export interface TtlReport {
  allExtended: boolean;
  extendedKeys: string[];
  missingKeys: string[];
  unconfirmedKeys: string[];
}

/** {@link extendExistingTtl} with its retries. Never rejects: a failure leaves keys unconfirmed. */
export function extendExistingTtlDetailed(
  ...args: Parameters<typeof extendExistingTtl>
): Promise<TtlReport>;

// Locks

/**
 * Takes `seed-lock:<domain>` if it is free. Makes one attempt of 15 s, and rejects if the attempt
 * fails. A lock that the command `run` holds for this process counts as free, for one caller at a time.
 */
export function acquireLock(
  domain: string,
  runId: string | number,
  ttlMs: Ttl,
  options?: CallOptions,
): Promise<boolean>;

export type LockOptions = CallOptions & {
  /** Names the seeder in the warning. Default `domain`. */
  label?: string | undefined;
  /** Overrides `retries`. */
  maxRetries?: number | undefined;
  /** Overrides `baseDelayMs`. */
  delayMs?: number | undefined;
};

export type LockResult =
  | { locked: boolean; skipped: false; reason: null }
  | { locked: false; skipped: true; reason: 'redis_unavailable' };

/**
 * {@link acquireLock}, retried. A retry that finds its own `runId` in the lock has acquired the
 * lock. Gives `skipped` if Redis cannot be reached. It rejects with any other failure, a timeout
 * included.
 */
export function acquireLockSafely(
  domain: string,
  runId: string | number,
  ttlMs: Ttl,
  options?: LockOptions,
): Promise<LockResult>;

/**
 * Deletes the lock if `runId` holds it. Retried, 5 s an attempt and 15 s in all.
 * Never rejects: it warns, and the lock expires by itself.
 */
export function releaseLock(
  domain: string,
  runId: string | number,
  options?: CallOptions,
): Promise<void>;

/** What a job gets from {@link withLock}. Pass it to a write as `{ lock }`. */
export interface Lock {
  /** Aborts when the lock is lost, with a `LockLostError`. */
  readonly signal: AbortSignal;
}

export type WithLockOptions = CallOptions & {
  /** How long the lock outlives a process that dies. Default 60,000. */
  ttlMs?: Ttl | undefined;
  /** How long to wait for another run's lock. Default 0. */
  waitMs?: number | undefined;
  /** If the job ends sooner, the lock is kept until this long after it was taken. Default 0. */
  minHoldMs?: number | undefined;
  /**
   * After this long the lock is no longer renewed. By default, renewal lasts until the job ends.
   */
  maxHoldMs?: number | undefined;
};

export type WithLockResult<Value> =
  | {
      acquired: true;
      value: Value;
      /** The lock was lost before the job had ended, so another run may have overlapped it. */
      lost?: true;
      holder?: undefined;
    }
  | {
      acquired: false;
      /**
       * What the lock holds. For a lock of `withLock`, this text names the host, the process and the
       * time. It is null if the lock could not be read at once, or has just been released.
       */
      holder: string | null;
      value?: undefined;
      lost?: undefined;
    };

export type StatusOptions = CallOptions & {
  /** Only the jobs whose names match a glob. */
  match?: string | readonly string[];
  exclude?: string | readonly string[];
  /** A job is stale if its last success, or its data, is older than this. By default none is. */
  maxAgeMs?: number | undefined;
};

/** Times are in milliseconds since 1970. A field is null if it is not known. */
export interface JobStatus {
  name: string;
  /** `'unknown'` means that none of the job's keys could be understood. */
  state: 'ok' | 'running' | 'failed' | 'stale' | 'unknown';
  /** Why the job is `'failed'`. */
  failure: 'exit' | 'timeout' | 'killed' | null;
  exitCode: number | null;
  /** The end of the last successful run, or else `fetchedAt`. */
  lastSuccessAt: number | null;
  /** Of the latest run, or of the present run so far. */
  durationMs: number | null;
  host: string | null;
  /** What the lock holds, while the job runs. */
  holder: string | null;
  /** This and `recordCount` are from the seeder's meta key. */
  fetchedAt: number | null;
  recordCount: number | null;
  /** A sentence for each key of an unexpected type or content. */
  problems: string[];
}

/**
 * Runs `job` under `seed-lock:<domain>`, which is renewed meanwhile and released afterwards.
 * Rejects with the job's own error, or if Redis cannot be reached. A signal or a deadline ends only
 * the wait for the lock.
 */
export function withLock<Value>(
  domain: string,
  job: (lock: Lock) => Value | PromiseLike<Value>,
  options?: WithLockOptions,
): Promise<WithLockResult<Value>>;

// Reads

/**
 * Gives the parsed value without its envelope, or null if it is missing. Retried, 5 s an attempt.
 * Gives null and a warning on an HTTP failure. Rejects on any other failure, and if the value is
 * not JSON.
 */
export function readCanonicalValue<Data = unknown>(
  key: string,
  options?: CallOptions,
): Promise<Data | null>;

/** Another name for {@link readCanonicalValue}: it retries and rejects alike. */
export const verifySeedKey: typeof readCanonicalValue;

/** Gives the object at `seed-meta:<domain>:<resource>`, or null. Retried. Never rejects. */
export function readExistingSeedMeta(
  domain: string,
  resource: string,
  options?: CallOptions,
): Promise<Record<string, unknown> | null>;

export interface CanonicalMeta {
  fetchedAt: number;
  recordCount: number;
  sourceVersion: string;
  contentAge?: {
    newestItemAt: number | null;
    oldestItemAt: number | null;
    maxContentAgeMin: number;
  };
}

/** Gives the meta of an envelope that has records, or null. Retried. Never rejects. */
export function readCanonicalEnvelopeMeta(
  key: string,
  options?: CallOptions,
): Promise<CanonicalMeta | null>;

export type SnapshotOptions = CallOptions & {
  /** Rejects on any failure, so that null means "missing" or "no credentials". */
  strict?: boolean | undefined;
  includeEnvelopeMeta?: boolean | undefined;
};

export interface Snapshot<Data = unknown> {
  data: Data;
  meta: EnvelopeMeta | null;
}

/** Gives the value with its envelope's meta. Retried. Rejects only if `strict`. */
export function readSeedSnapshot<Data = unknown>(
  key: string,
  options: SnapshotOptions & { includeEnvelopeMeta: true },
): Promise<Snapshot<Data> | null>;
/**
 * Gives the value without its envelope, or null if it is missing. Retried, 5 s an attempt.
 * A failure gives null too, or a rejection if `strict`.
 */
export function readSeedSnapshot<Data = unknown>(
  key: string,
  options?: SnapshotOptions & { includeEnvelopeMeta?: false | undefined },
): Promise<Data | null>;
/** For an `includeEnvelopeMeta` that is not known in advance. Retried. Rejects only if `strict`. */
export function readSeedSnapshot<Data = unknown>(
  key: string,
  options: SnapshotOptions,
): Promise<Snapshot<Data> | Data | null>;

// Clients

/** A `Buffer`. The type is conditional so that it also compiles without Node's types. */
export type Bytes = typeof globalThis extends { Buffer: { alloc(size: number): infer NodeBuffer } }
  ? NodeBuffer
  : Uint8Array;

export type SetOptions = CallOptions & {
  /** In seconds. Without it the key never expires. */
  ttl?: Ttl | null | undefined;
};

export interface Entry {
  key: string;
  value: unknown;
  ttl?: Ttl | null | undefined;
}

export type BulkOptions = CallOptions & {
  /** The largest request body. Default 500,000. */
  maxBytes?: number | undefined;
  /**
   * Called, but not awaited, as items finish. If the callback throws, the call rejects with that
   * exception.
   */
  onProgress?: ((progress: BulkProgress) => void) | undefined;
};

export interface BulkProgress {
  done: number;
  /** Known only for an array. */
  total?: number;
  /**
   * All items before this position are done. Some later items may be done too, so resuming here
   * may repeat them. That is harmless for `SET` or `HSET`, but not for `XADD`, `RPUSH` or `INCR`.
   */
  resumeAt: number;
}

/** An error from `setMany`, `deleteMany`, `pipe` or `restore`, with the call's progress. */
export interface BulkError extends RedisError {
  /** How many items were taken from the iterable. */
  readCount: number;
  /**
   * The position of the first item that is not known to be done. Resuming may repeat later items.
   */
  resumeAt: number;
  writtenCount?: number;
  deletedCount?: number;
  ranCount?: number;
}

/** An error from `scan` or `dump`, with the position that the call reached. */
export interface ScanError extends RedisError {
  /** Pass this as the filter's `cursor` to resume. */
  cursor: string;
}

/** Any bytes: a string if they are text, and otherwise base64. */
export type RowText = string | { base64: string };

/**
 * Depends on the row's type: a list or set element, a hash field with its value and expiry, a
 * scored member or a stream entry.
 */
export type RowMember =
  | RowText
  | [field: RowText, value: RowText, expiresAt?: number]
  | [member: RowText, score: number | 'inf' | '-inf']
  | [id: string, fields: RowText[]];

export interface RowGroup {
  name: RowText;
  lastDeliveredId: string;
  consumers?: RowText[];
  pending?: { id: string; consumer: RowText; idleMs: number; deliveries: number }[];
}

/**
 * A key, or a piece of a large key, as plain JSON. It has one of `value`, `base64`, `members` and
 * `dump`.
 */
export interface Row {
  key: string;
  /** As Redis's `TYPE` gives it, but `json` for a JSON document. */
  type?: string | undefined;
  /**
   * The piece's number, from 1, if the key has several rows. A key's pieces must be adjacent and in
   * order.
   */
  piece?: number | undefined;
  /** Whether this piece is its key's last. */
  last?: boolean | undefined;
  /** A string that is text, or a JSON document. */
  value?: string | undefined;
  /** A string that is not text, in base64. */
  base64?: string | undefined;
  /** The members of a hash, a list, a set, a sorted set or a stream. */
  members?: RowMember[] | undefined;
  /** The highest id that a stream has had. */
  lastId?: string | undefined;
  /** A stream's consumer groups. */
  groups?: RowGroup[] | undefined;
  /** Any other type, as Redis's `DUMP` gives it, in base64. */
  dump?: string | undefined;
  /** In milliseconds since 1970. Without it the key never expires. */
  expiresAt?: number | null | undefined;
}

export interface KeySelection {
  /** A glob, such as `user:*`, or several. */
  match?: string | readonly string[];
  /** Leaves out the keys that match this glob, or any of several. */
  exclude?: string | readonly string[];
}

export type RestoreOptions = BulkOptions &
  KeySelection & {
    /** Does not overwrite a key that already exists. */
    keepExisting?: boolean | undefined;
    /** Stores every key and hash field with no expiry, including those that have expired. */
    noExpiry?: boolean | undefined;
  };

export interface ScanFilter extends KeySelection {
  /** Such as `string` or `hash`. */
  type?: string;
  /** How many keys Redis looks at for each page. Default 1,000, and 4,000 for `dump`. */
  count?: number | undefined;
  /** The `cursor` of a {@link ScanError}, to resume from that position. */
  cursor?: string | undefined;
}

/**
 * Refuses a filter whose value may be `undefined`, since an unset variable must not mean all keys.
 */
export type WithNoUnsetFilter<Given, Allowed> = {
  [Name in keyof Given]: Name extends 'match' | 'exclude' | 'type'
    ? NonNullable<Given[Name]>
    : Name extends keyof Allowed
      ? Given[Name]
      : never;
};

export type EntriesOptions = CallOptions & {
  /** Gives each field, value and member as a `Buffer`. A stream's ids stay strings. */
  bytes?: boolean | undefined;
};

/** What `new Redis(…)` of `@upstash/redis` takes in place of a URL and a token. */
export interface Requester {
  request<Result = unknown>(request: {
    path?: string[] | undefined;
    body?: unknown;
    signal?: AbortSignal | undefined;
  }): Promise<{ result?: Result; error?: string }>;
  /** The SDK's `readYourWritesSyncToken`. All clients of a database share this token. */
  upstashSyncToken?: string;
}

/** Every method is retried, 15 s an attempt, and rejects when it still fails. */
export interface Client {
  /** As {@link redisCommand}. */
  command<Result = unknown>(
    command: LoneCommand,
    options?: CallOptions & LoneCommandOptions,
  ): Promise<{ result: Result }>;
  /** The state of each job, by name: the runs of `run`, the held locks and the seeders' meta keys. */
  status(options?: StatusOptions): Promise<JobStatus[]>;
  /** As {@link redisPipeline}. */
  pipeline: typeof redisPipeline;
  /**
   * The parsed JSON at `key`, or null. An integer that would lose precision as a number is a
   * `bigint`.
   */
  get<Value = unknown>(key: string, options?: CallOptions): Promise<Value | null>;
  /** Stores `value` as JSON, and a `bigint` as its digits. Refuses `NaN`, a `Set` and the like. */
  set(key: string, value: unknown, options?: SetOptions): Promise<void>;
  /**
   * Stores the result of calling `fn` on the current value. If the key has changed meanwhile, calls
   * `fn` again. The update keeps the TTL, and is applied only once under any settings. Gives the
   * new value.
   */
  update<Value = any>(
    key: string,
    fn: (value: Value | null) => Value | PromiseLike<Value>,
    options?: CallOptions,
  ): Promise<Value>;
  /** The values in the order of `keys`. A key that is missing, or holds no string, gives null. */
  getMany<Value = unknown>(
    keys: Iterable<string>,
    options?: CallOptions,
  ): Promise<(Value | null)[]>;
  /**
   * Reads `entries` no faster than it writes them, and gives their number. See {@link BulkError}.
   */
  setMany(entries: Iterable<Entry> | AsyncIterable<Entry>, options?: BulkOptions): Promise<number>;
  /** The keys that match. As with `SCAN`, a key may come more than once. */
  scan<Filter extends ScanFilter & CallOptions>(
    filter?: Filter & WithNoUnsetFilter<Filter, ScanFilter & CallOptions>,
    options?: CallOptions,
  ): AsyncGenerator<string, void, void>;
  /**
   * The members of a collection of any size, a page at a time: `[field, value]` for a hash,
   * `[member, score]` for a sorted set, `[id, fields]` for a stream, and a string for a set or a
   * list.
   */
  entries<Item = unknown>(key: string, options?: EntriesOptions): AsyncGenerator<Item, void, void>;
  /** Gives the number of keys that Redis deleted. See {@link BulkError}. */
  deleteMany(
    keys: Iterable<string> | AsyncIterable<string>,
    options?: BulkOptions,
  ): Promise<number>;
  /**
   * Like `setMany`, but for any commands. Commands on the same key keep their order. Gives the
   * number of commands.
   */
  pipe(
    commands: Iterable<Command> | AsyncIterable<Command>,
    options?: BulkOptions & Pick<CommandOptions, 'idempotent'>,
  ): Promise<number>;
  /** The rows of each key that `scan` would give, except locks. Rejects if a key cannot be read. */
  dump<Filter extends ScanFilter & CallOptions>(
    filter?: Filter & WithNoUnsetFilter<Filter, ScanFilter & CallOptions>,
    options?: CallOptions,
  ): AsyncGenerator<Row, void, void>;
  /**
   * Stores the rows, replacing existing keys and skipping expired rows. Gives the number of keys
   * stored.
   */
  restore(rows: Iterable<Row> | AsyncIterable<Row>, options?: RestoreOptions): Promise<number>;
  /** The bytes at `key`, or null if the key is missing. */
  getBytes(key: string, options?: CallOptions): Promise<Bytes | null>;
  setBytes(key: string, bytes: ArrayBufferView | ArrayBuffer, options?: SetOptions): Promise<void>;
  /** As {@link withLock}. */
  withLock: typeof withLock;
  /** What this client has cost so far. */
  stats(): Stats;
  /** `new Redis(client.requester)` gives `@upstash/redis` this client's retries and settings. */
  readonly requester: Requester;
}

export type ClientSettings = Omit<Settings, 'url' | 'token'> & {
  url?: string | undefined;
  token?: string | undefined;
  /** `'upstash'` stores and reads values as `@upstash/redis` does. Default `'json'`. */
  values?: 'json' | 'upstash' | undefined;
  /** A prefix for every key, such as `app1:`. A command that could reach other keys is refused. */
  prefix?: string;
  /** The lock that `withLock` gave. Every write of the client is applied only while it is held. */
  lock?: Lock | undefined;
};

/**
 * A client that shares no settings with the top-level helpers or another client. The client lets
 * calls share a request, and does not log retries. With no `url` and `token` it reads the
 * environment at every call. Throws a `TypeError` if `url` and `token` are given but `undefined`,
 * or if a setting is unknown or bad.
 */
export function createClient(settings?: ClientSettings): Client;

/**
 * A stand-in for `fetch` that gives requests to the configured database the retry contract, hedging
 * and `exactlyOnce`. Every attempt is sent through `fetch`. Any other request is passed on unchanged.
 */
export function wrapFetch(
  fetch: typeof globalThis.fetch,
  options?: CallOptions,
): typeof globalThis.fetch;

/**
 * Gives this thread's own requests to the configured database the retry contract, the guard and
 * hedging. It covers `fetch`, and `request` and `get` of `node:http` and `node:https`. The
 * top-level helpers then have the safe defaults on any URL, with `hedgeAfterMs: 500` and
 * `renewLocks: true`. {@link configure} overrides these defaults. Importing
 * `seed-redis-native/register` calls this function.
 */
export function protectRequests(): void;

// Toolkit

/**
 * Calls `fn` at once, and again after each exception that is not `nonRetryable`: by default 3 more
 * times, after 1 s, 2 s and 4 s, or after the exception's `retryAfterMs` if that is longer.
 * Rejects with the last exception, untouched. No timeout or deadline applies.
 */
export function withRetry<Value>(
  fn: () => Value | PromiseLike<Value>,
  maxRetries?: number,
  delayMs?: number,
): Promise<Value>;

/** A `Retry-After` header in milliseconds, at most 60,000, or null if it gives no hint. */
export function parseRetryAfterMs(header: string | number | null | undefined): number | null;

/** Whether `error` is a timeout or a network failure. An HTTP failure is neither. */
export function isTransientRedisError(error: unknown): boolean;

/** The statuses that are never retried. Changing this set does not change the helpers. */
export const PERMANENT_4XX_STATUSES: ReadonlySet<number>;

/** A message on the `seed-redis:attempt` diagnostics channel: one HTTP request that has ended. */
export interface Attempt {
  /** The label that error messages use, such as `Extra key <key>`, or `<n> joined calls`. */
  label: string;
  /** The database's REST URL. */
  url: string;
  /** The attempt's number, from 1. */
  attempt: number;
  /** Whether this was a hedge: a further copy of a slow request. */
  hedge: boolean;
  commands: number;
  billedCommands: number;
  requestBytes: number;
  responseBytes: number;
  durationMs: number;
  /** `'reply'` means a 2xx response whose body was unusable. */
  outcome: 'ok' | 'http' | 'reply' | 'timeout' | 'network' | 'cancelled';
  httpStatus?: number;
}
