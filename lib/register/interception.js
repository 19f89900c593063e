'use strict';
// Carries a program's `http.request`. The program's own `ClientRequest` is the first attempt, and a
// retry is a new request with the same options. The program hears only of the final outcome.

const { clearTimeout, setImmediate, setTimeout } = require('node:timers');
const { forward, notePassed } = require('./forwarding.js');
const { HeldBody, override } = require('./held-body.js');
const { HttpAttempt } = require('./http-attempt.js');

/**
 * @typedef {import('node:http').ClientRequest} ClientRequest
 * @typedef {InstanceType<typeof HttpAttempt>} Attempt
 * @typedef {{ url: string, options: import('./arguments.js').RequestOptions, send: import('./wrap-http.js').Send }} Origin
 */

/** How long `'finish'` waits for the reply to a request that the server may refuse. */
const LONGEST_FINISH_DELAY_MS = 1000;
const DIVERTED = ['response', 'error', 'close', 'finish', 'timeout'];

class Interception {
  /** @type {Attempt[]} */
  #attempts = [];
  #controller = new AbortController();
  /** With `passed`, the request is Node's alone. @type {'held' | 'passed' | 'answered' | 'closed'} */
  #state = 'held';
  #hasFinished = false;
  /** @type {NodeJS.Timeout | undefined} */
  #finishTimer;
  /** @type {Function[] | undefined} */
  #finishListeners;
  /** @type {import('node:http').IncomingMessage | undefined} */
  #response;
  /** @type {import('node:http').OutgoingHttpHeaders} */
  #headers = {};

  /** @param {ClientRequest} request @param {Origin} origin */
  constructor(request, origin) {
    const { emit, destroy, setTimeout: setSocketTimeout } = request;
    this.request = request;
    this.origin = origin;
    this.timeoutMs = origin.options.timeout;
    /** @type {(name: string, ...args: any[]) => boolean} */
    this.emit = emit.bind(request);
    this.destroy = destroy.bind(request);
    this.body = new HeldBody(request, {
      onComplete: () => void this.#run(),
      onUnholdable: () => this.#pass('its head was sent before its body'),
      onMisuse: (error) => this.#state === 'closed' || this.emit('error', error),
    });
    this.first = new HttpAttempt(request, { end: this.body.real.end, destroy: this.destroy });

    override(request, {
      emit: (/** @type {string} */ name, /** @type {any[]} */ ...args) => {
        const isOutcome = name === 'response' || name === 'error';
        if (isOutcome && this.body.isOpen) this.#pass('it ended before its body did');
        if (this.#state === 'passed' || !DIVERTED.includes(name)) return this.emit(name, ...args);
        this.#hear(this.first, name, args[0]);
        return true;
      },
      destroy: (/** @type {Error} */ error) => {
        this.#onDestroy(error);
        return request;
      },
      setTimeout: (/** @type {number} */ ms, /** @type {() => void} */ callback) => {
        this.timeoutMs = ms;
        return setSocketTimeout.call(request, ms, callback);
      },
    });
  }

  async #run() {
    const { request, origin, body } = this;
    const names = request.getRawHeaderNames();
    this.#headers = Object.fromEntries(names.map((name) => [name, request.getHeader(name)]));
    const agent = Reflect.get(request, 'agent');
    const listensForTimeout = request.listenerCount('timeout') > 0;
    const written = {
      url: origin.url,
      method: request.method,
      header: (/** @type {string} */ name) => request.getHeader(name)?.toString(),
      body: body.bytes.length > 0 ? body.bytes : undefined,
      signal: this.#controller.signal,
      timeoutMs: this.timeoutMs ?? (listensForTimeout ? agent?.options?.timeout : undefined),
    };
    try {
      const answer = await forward(written, this);
      if (this.#state !== 'held') return;
      if (!answer && this.#isUntouched())
        return this.#pass('it holds no command that can be retried');
      const attempt = answer ? this.#attempts[answer.number] : await this.#sendOnceAsWritten();
      if (answer?.body !== undefined) await attempt.rewrite(answer);
      // The program's listeners run outside this function, so their exceptions stay uncaught.
      process.nextTick(() => this.#deliver(attempt));
    } catch (error) {
      // Alone, the program gets a response whose body is cut short.
      const cut = this.#attempts.find((it) => it.isVerbatim && it.response && it.failure === error);
      if (this.#state === 'held')
        process.nextTick(() => (cut ? this.#deliver(cut) : this.#fail(error)));
    }
  }

  /** @type {import('../core/fetch.js').Carrier['send']} */
  async send(ours, { signal }, listener) {
    if (this.#state !== 'held') return;
    const attempt = this.#begin(ours.isVerbatim ? undefined : ours);
    attempt.isTentative = Boolean(ours.isTentative);
    signal.addEventListener('abort', () => attempt.isOver || attempt.real.destroy());
    await attempt.report(this.#attempts.length - 1, listener);
  }

  async #sendOnceAsWritten() {
    const attempt = this.#begin();
    this.#controller.signal.addEventListener('abort', () => attempt.real.destroy());
    await attempt.end;
    return attempt;
  }

  /** @param {import('../core/fetch.js').FetchRequest} [rewritten] */
  #begin(rewritten) {
    const attempt = this.#attempts.length === 0 ? this.first : this.#newAttempt();
    this.#attempts.push(attempt);
    attempt.isVerbatim = !rewritten;
    if (rewritten) attempt.sendRewritten(rewritten);
    else attempt.real.end(this.body.bytes);
    return attempt;
  }

  #newAttempt() {
    const { options, send } = this.origin;
    const [headers, timeout] = [this.#headers, this.timeoutMs];
    const request = send({ ...options, headers, timeout, signal: undefined });
    const attempt = new HttpAttempt(request, request);
    for (const name of DIVERTED) request.on(name, (value) => this.#hear(attempt, name, value));
    return attempt;
  }

  /** @param {Attempt} attempt @param {string} name @param {any} value */
  #hear(attempt, name, value) {
    if (name === 'response') attempt.onResponse(value);
    if (name === 'error') attempt.onError(value);
    if (this.#state !== 'held') return;
    // A hedge's timeout says nothing while the program's own request is still under way.
    if (name === 'timeout' && (attempt === this.first || this.first.isOver)) {
      if (this.#finishTimer) this.#finish();
      this.emit(name);
    }
    if (name === 'finish') this.#onSent(attempt);
  }

  /** A program may exit at `'finish'`, so the event waits until the server has the commands. */
  #onSent(/** @type {Attempt} */ attempt) {
    // Node adds a listener of its own along with the response, which must not hear a late event.
    if (attempt === this.first) this.#finishListeners = this.request.rawListeners('finish');
    if (!attempt.isTentative) this.#finish();
    else this.#finishTimer ??= setTimeout(() => this.#finish(), LONGEST_FINISH_DELAY_MS);
  }

  #finish() {
    clearTimeout(this.#finishTimer);
    if (this.#hasFinished) return;
    this.#hasFinished = true;
    const listeners = this.#finishListeners ?? this.request.rawListeners('finish');
    for (const listener of listeners) listener.call(this.request);
  }

  /** @param {Attempt} attempt */
  #deliver(attempt) {
    if (this.#state === 'held') this.#finish();
    if (this.#state !== 'held') return;
    this.#state = 'answered';
    const response = (this.#response = attempt.copyOfResponse());
    Object.assign(response, { req: this.request });
    if (attempt.request.shouldKeepAlive && !attempt.failure) {
      response.once('end', () => process.nextTick(() => this.#close()));
      response.once('close', () => this.#close());
    } else {
      setImmediate(() => this.#close());
    }
    if (this.first.isOver) Object.assign(this.request, { res: response });
    if (!this.emit('response', response)) response.resume();
    for (const chunk of attempt.chunks) response.push(chunk);
    if (!attempt.failure) return void response.push(null);
    process.nextTick(() => {
      Object.assign(response, { aborted: true }).emit('aborted');
      response.destroy(/** @type {Error} */ (attempt.failure));
    });
  }

  /** @param {unknown} error */
  #fail(error) {
    if (this.#state !== 'held') return;
    this.#state = 'answered';
    if (this.#attempts.length === 0) this.destroy();
    this.emit('error', error);
    this.#close();
  }

  #close() {
    clearTimeout(this.#finishTimer);
    if (this.#state === 'closed') return;
    this.#state = 'closed';
    this.emit('close');
  }

  /** The program has given up. @param {Error} [error] */
  #onDestroy(error) {
    if (this.#controller.signal.aborted || this.#state === 'closed') return;
    this.#controller.abort();
    clearTimeout(this.#finishTimer);
    const { first } = this;
    if (this.#state === 'passed' || (this.#state === 'held' && !first.response && !first.isOver)) {
      this.#state = 'passed';
      this.destroy(error);
      if (this.body.isOpen) this.body.release();
      return;
    }
    const isAnswered = this.#state === 'answered';
    this.#state = 'answered';
    this.#response?.removeAllListeners('data').resume();
    process.nextTick(() => {
      const hangUp = () => Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });
      if (error || !isAnswered) this.emit('error', error ?? hangUp());
      this.#close();
    });
  }

  #isUntouched() {
    return this.#attempts.length === 0 && !this.first.isOver && !this.first.response;
  }

  /** @param {string} why */
  #pass(why) {
    if (this.#state !== 'held') return;
    notePassed(why);
    this.#state = 'passed';
    this.body.release();
  }
}

/** @type {(request: ClientRequest, origin: Origin) => void} */
exports.intercept = (request, origin) => void new Interception(request, origin);
