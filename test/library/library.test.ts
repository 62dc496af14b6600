import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { describe, expect, it, onTestFinished } from 'vitest';
import { engineFor } from '../../src/db/open.js';
import {
  DEFAULT_STALENESS_WINDOW,
  type DirectoryOptions,
  openDirectory,
  UNBOUNDED_STALENESS_WINDOW,
} from '../../src/index.js';
import { openDirectoryWith } from '../../src/library/open-directory.js';
import { DAY } from '../../src/support/time.js';
import { ENGINES, emptyDatabase } from '../helpers/databases.js';
import { START, VirtualClock } from '../helpers/virtual-clock.js';

/** Passes what the types forbid, as a JavaScript caller can. */
const untyped = (json: string) => JSON.parse(json);

const ids = (page: { items: { id: string }[] }) => page.items.map(({ id }) => id);

describe.each([...ENGINES, 'memory' as const])('the directory contract on %s', (backEnd) => {
  async function open(options: DirectoryOptions = { stalenessWindowMs: 1000 }) {
    const clock = new VirtualClock();
    const url = backEnd === 'memory' ? 'memory:' : await emptyDatabase(backEnd);
    const directory = await openDirectoryWith(async (source) => clock.drive(await engineFor(source)), {
      url,
      ...options,
    });
    onTestFinished(() => directory.close());
    return {
      clock,
      directory,
      registry: directory.registry,
      discovery: directory.discovery,
      presence: directory.presence(),
    };
  }

  it('registers, updates and unregisters', async () => {
    const { registry, discovery, presence, clock } = await open();
    await Promise.all(
      [1, 2, 3].map(() => registry.register({ id: 'a', type: 'gpu', endpoint: 'grpc://a:50051' })),
    );
    clock.advance(2000);
    await registry.register({ id: 'a', status: 'STARTING', labels: { zone: 'b' } });
    expect(await discovery.find()).toMatchObject({
      items: [
        { id: 'a', type: 'gpu', status: 'STARTING', labels: { zone: 'b' }, lastSeen: new Date(START + 2000) },
      ],
    });
    await registry.updateStatus('a', 'SUSPENDED');
    expect(await presence.getStatus('a')).toBe('SUSPENDED');
    expect(await discovery.resolveEndpoint('a')).toBe('grpc://a:50051');

    await registry.unregister('a');
    await registry.unregister('a');
    await registry.updateStatus('a', 'RUNNING');
    await presence.heartbeat('a');
    expect([await discovery.findById('a'), await discovery.resolveEndpoint('a')]).toEqual([
      undefined,
      undefined,
    ]);
    expect(await presence.getStatus('a')).toBe('UNKNOWN');
  });

  it('is fresh for exactly the window, and a heartbeat brings back the stored status', async () => {
    const { registry, discovery, presence, clock } = await open();
    await registry.register({ id: 'a', status: 'ERROR', metadata: { kept: true } });
    const before = await discovery.findById('a');
    clock.advance(1000);
    expect(await presence.getStatus('a')).toBe('ERROR');
    clock.advance(1);
    await registry.updateStatus('a', 'ERROR');
    expect(await presence.getStatus('a')).toBe('UNKNOWN');
    await presence.heartbeat('a');
    expect(await discovery.findById('a')).toEqual({ ...before, lastSeen: new Date(START + 1001) });
  });

  it('has a default window, and an unbounded one that never expires', async () => {
    const { directory, presence, clock } = await open({});
    expect(DEFAULT_STALENESS_WINDOW).toBe(90_000);
    expect(presence.stalenessWindow()).toBe(backEnd === 'memory' ? UNBOUNDED_STALENESS_WINDOW : 90_000);
    await directory.registry.register({ id: 'a' });
    clock.advance(10_000 * DAY);
    expect(await directory.presence({ stalenessWindowMs: UNBOUNDED_STALENESS_WINDOW }).getStatus('a')).toBe(
      'RUNNING',
    );
    expect(await directory.presence({ stalenessWindowMs: 0.5 }).getStatus('a')).toBe('UNKNOWN');
  });

  it('finds by type, capability, labels, status and liveness, in pages', async () => {
    const { registry, discovery, presence, clock } = await open();
    await registry.register({ id: 'a', type: 'gpu', capabilities: ['ocr', 'asr'], labels: { zone: 'a' } });
    await registry.register({
      id: 'B',
      type: 'gpu',
      capabilities: ['ocr'],
      labels: { zone: 'b' },
      status: 'ERROR',
    });
    await registry.register({ id: 'c', type: 'cpu', capabilities: ['ocr'], labels: { zone: 'b' } });
    clock.advance(2000);
    await Promise.all([presence.heartbeat('a'), presence.heartbeat('B')]);
    expect(ids(await discovery.findByType('gpu'))).toEqual(['B', 'a']);
    expect(ids(await discovery.findByCapability('ocr', { capabilities: ['asr'] }))).toEqual(['a']);
    expect(ids(await discovery.find({ labels: { zone: 'b' }, liveOnly: true }))).toEqual(['B']);
    expect(ids(await discovery.find({ status: 'RUNNING' }))).toEqual(['a']);
    expect(ids(await discovery.find({ status: 'UNKNOWN' }))).toEqual(['c']);
    expect(ids(await discovery.find({ liveOnly: true, stalenessWindowMs: 2000 }))).toEqual(['B', 'a', 'c']);
    const first = await discovery.find({ limit: 2 });
    expect(await discovery.find({ limit: 2, cursor: first.nextCursor })).toMatchObject({
      items: [{ id: 'c' }],
      nextCursor: null,
    });
  });

  it('names a bad argument, and stores the heartbeats beside it', async () => {
    const { directory, registry, presence, clock } = await open();
    await registry.register({ id: 'a' });
    clock.advance(2000);
    const results = await Promise.allSettled(
      ['a', 'nul\0', '', untyped('null')].map((id) => presence.heartbeat(id)),
    );
    expect(
      results.map((result) => (result.status === 'rejected' ? String(result.reason).slice(0, 14) : 'stored')),
    ).toEqual(['stored', 'RangeError: id', 'RangeError: id', 'TypeError: id:']);
    expect(await presence.getStatus('a')).toBe('RUNNING');
    await expect(registry.register(untyped('{}'))).rejects.toMatchObject({
      name: 'TypeError',
      message: expect.stringMatching(/^id: /),
    });
    await expect(registry.updateStatus('a', untyped('"UNKNOWN"'))).rejects.toThrow(/^status: /);
    for (const [window, name] of [
      [untyped('null'), 'TypeError'],
      [Number.NaN, 'RangeError'],
      [-1, 'RangeError'],
    ]) {
      expect(() => directory.presence({ stalenessWindowMs: window })).toThrow(
        expect.objectContaining({ name, message: expect.stringMatching(/^stalenessWindowMs: /) }),
      );
    }
    expect(() => directory.presence(untyped('{"stalenessWindow":5}'))).toThrow(/stalenessWindow"/);
  });

  it('makes spans with the agent, its status and any error, and none with a null tracer', async () => {
    const exporter = new InMemorySpanExporter();
    const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer(
      'test',
    );
    const { directory, registry, presence } = await open({ tracer });
    await registry.register({ id: 'a', status: 'STARTING' });
    await presence.heartbeat('a');
    await presence.getStatus('a');
    await directory.presence({ tracer: null }).heartbeat('a');
    await expect(registry.unregister('')).rejects.toThrow(RangeError);
    expect(
      exporter
        .getFinishedSpans()
        .map(({ name, attributes, status, events }) => [name, attributes, status.code, events.length]),
    ).toEqual([
      ['directory.register', { 'agent.id': 'a', 'agent.status': 'STARTING' }, 0, 0],
      ['directory.heartbeat', { 'agent.id': 'a' }, 0, 0],
      ['directory.get_status', { 'agent.id': 'a', 'agent.status': 'STARTING' }, 0, 0],
      ['directory.unregister', {}, 2, 1],
    ]);
  });

  it('finishes calls in flight when it closes, and refuses later ones', async () => {
    const { directory, registry, presence } = await open();
    await registry.register({ id: 'a' });
    await Promise.all([presence.heartbeat('a'), directory.close(), directory.close()]);
    await expect(presence.heartbeat('a')).rejects.toThrow('The directory is closed.');
  });
});

it('names a missing or unknown database', async () => {
  await expect(openDirectory({})).rejects.toMatchObject({
    name: 'TypeError',
    message: expect.stringMatching(/^url: /),
  });
  await expect(openDirectory(untyped('{"url":null}'))).rejects.toThrow(TypeError);
  await expect(openDirectory({ url: 'mysql://user:hunter2@127.0.0.1' })).rejects.toThrow(
    /^url: must be [^@]*$/,
  );
});
