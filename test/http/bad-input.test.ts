import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { serverSettings, storageSettings } from '../../src/cli/settings.js';
import { readDuration } from '../../src/support/durations.js';
import { Refusal } from '../../src/support/errors.js';
import { Schedule } from '../../src/support/schedule/schedule.js';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

const SEED = Number(process.env.FUZZ_SEED ?? 1);
const RUNS = Number(process.env.FUZZ_RUNS ?? 6);

const awkwardText = fc.oneof(
  fc.constantFrom(
    '',
    ' ',
    '\0',
    '\ud800',
    '__proto__',
    'constructor',
    "'; --",
    '%',
    '\\',
    '..',
    '-1',
    '1e999',
    '9'.repeat(30),
    'x'.repeat(3000),
    '0000-01-01T00:00:00Z',
    '9999-12-31T23:59:59Z',
  ),
  fc.string({ unit: 'binary' }),
);
const awkwardNumber = fc.oneof(
  fc.constantFrom(0, -1, 0.0001, 1.5, 2 ** 31, 2 ** 53 - 1, 1e308),
  fc.integer(),
);
const anything = fc.oneof(awkwardText, awkwardNumber, fc.jsonValue({ maxDepth: 2 }));
const plausibleText = fc.constantFrom(
  'a',
  'b',
  'zone=b',
  '* * * * *',
  'UTC',
  '2031-01-01T00:00:00Z',
  'a-long-enough-password',
);

/** Mostly of the right shape, so that it gets past validation, with something wrong here and there. */
function nearly(schema): fc.Arbitrary<unknown> {
  return fc.oneof({ weight: 9, arbitrary: shapedAs(schema) }, { weight: 1, arbitrary: anything });
}

function shapedAs(schema): fc.Arbitrary<unknown> {
  const options = schema.anyOf ?? schema.oneOf;
  if (options) return fc.oneof(...options.map(shapedAs));
  if (schema.enum ?? schema.const) return fc.constantFrom(...(schema.enum ?? [schema.const]));
  if (schema.properties) {
    const fields = Object.fromEntries(
      Object.entries(schema.properties).map(([name, each]) => [name, nearly(each)]),
    );
    return fc.record(fields, { requiredKeys: schema.required ?? [] });
  }
  if (schema.type === 'object')
    return fc.dictionary(fc.oneof(plausibleText, awkwardText), fc.oneof(plausibleText, anything), {
      maxKeys: 2,
    });
  if (schema.type === 'array') return fc.array(nearly(schema.items ?? {}), { minLength: 1, maxLength: 2 });
  if (schema.type === 'boolean') return fc.boolean();
  if (schema.type === 'number' || schema.type === 'integer')
    return fc.oneof(fc.integer({ min: 1, max: 100 }), awkwardNumber);
  return fc.oneof({ weight: 3, arbitrary: plausibleText }, { weight: 1, arbitrary: awkwardText });
}

const encode = (value: unknown) =>
  encodeURIComponent((typeof value === 'string' ? value : JSON.stringify(value)).toWellFormed());

describe.each(ENGINES)('generated bad input on %s', (engine) => {
  it('gets no 500 from any route, and leaves a server that still pages', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a');
    await world.run(91 * SECOND);
    const rule = await world.api('POST', '/rules', {
      name: 'r',
      trigger: 'worker.offline',
      actions: [{ type: 'notify' }],
    });
    const pool = await world.api('POST', '/pools', { name: 'p', selector: { no: 'match' }, minCount: 1 });
    const known = {
      agents: 'a',
      rules: rule.id,
      pools: pool.id,
      channels: hook.channelId,
      ping: token,
      push: token,
      episodes: (await world.list('/episodes'))[0].id,
      incidents: (await world.list('/incidents'))[0].id,
    };
    const { paths } = (await world.request('GET', '/api/v1/openapi.json')).json;
    const operations = Object.keys(paths).flatMap((path) =>
      Object.keys(paths[path]).map((method) => ({ path, method, ...paths[path][method] })),
    );
    const failures: string[] = [];
    for (const { path, method, parameters = [], requestBody } of operations.toSorted(
      (a, b) => Number(a.method === 'delete') - Number(b.method === 'delete'),
    )) {
      const query = Object.fromEntries(
        parameters.filter((each) => each.in === 'query').map((each) => [each.name, nearly(each.schema)]),
      );
      const requests = fc.record({
        stray: fc.option(awkwardText, { freq: 2, nil: undefined }),
        query: fc.record(query, { requiredKeys: [] }),
        body: requestBody ? nearly(requestBody.content['application/json'].schema) : fc.constant(undefined),
      });
      // A test send would go wherever an earlier request had pointed the channel.
      const ids = path.endsWith('/test') ? {} : known;
      for (const request of await fc.sample(requests, {
        seed: SEED,
        numRuns: requestBody ? 4 * RUNS : RUNS,
      })) {
        const filled = path
          .replace('{project}', 'default')
          .replaceAll(
            /([\w-]*)\/\{\w+\}/g,
            (_all, list) => `${list}/${encode(request.stray ?? ids[list] ?? 'none')}`,
          );
        const search = Object.entries(request.query)
          .map(([name, value]) => `${name}=${encode(value)}`)
          .join('&');
        const body = request.body === undefined ? undefined : JSON.stringify(request.body);
        const { status } = await world.request(
          method.toUpperCase(),
          `${filled}?${search}`.slice(0, 12_000),
          body,
        );
        if (status >= 500)
          failures.push(`${method} ${filled}?${search} ${body} gave ${status}`.slice(0, 600));
      }
    }
    expect([failures, world.logged]).toEqual([[], []]);

    // Sweeps only: no generated channel is ever sent to.
    await world.liveAgent('afterwards');
    await world.pass(91 * SECOND);
    while ((await world.replica.sweep()).more);
    await world.replica.checkPools();
    await world.replica.route();
    await world.replica.runRules();
    expect([(await world.list('/episodes?agentId=afterwards')).length, world.logged]).toEqual([1, []]);
  });
});

it('has parsers that answer anything with a value or a refusal', async () => {
  const cronLike = fc
    .array(fc.stringMatching(/^[\d*,/LW#?+-]{1,5}$/), { minLength: 5, maxLength: 5 })
    .map((fields) => fields.join(' '));
  const name = fc.constantFrom(
    'PORT',
    'PUBLIC_URL',
    'TRUSTED_PROXIES',
    'DATABASE_URL',
    'PREVIOUS_SECRETS',
    'AGENT_OFFLINE_TIMEOUT_SECONDS',
    'AUDIT_RETENTION_DAYS',
  );
  await fc.assert(
    fc.property(fc.oneof(awkwardText, cronLike), name, (text, setting) => {
      expect({ seconds: 0, ...readDuration(text) }.seconds).toBeGreaterThanOrEqual(0);
      expect(Schedule.safeParse({ cron: text, timeZone: text }).success).toBe(false);
      try {
        serverSettings({ [`STILLHERE_${setting}`]: text });
        storageSettings({ [`STILLHERE_${setting}`]: text });
      } catch (error) {
        expect(error).toBeInstanceOf(Refusal);
      }
    }),
    { seed: SEED, numRuns: 50 * RUNS },
  );
});
