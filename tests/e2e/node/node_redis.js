// node node_redis.js PORT TOKEN PROTOCOL
import assert from 'node:assert/strict';
import { createClient, RESP_TYPES } from 'redis';

const [port, password, protocol] = process.argv.slice(2);
const client = await createClient({
  socket: { host: '127.0.0.1', port: Number(port), reconnectStrategy: false },
  password,
  name: 'me',
  RESP: Number(protocol),
}).connect();
const { bf, cf } = client;
const name = 'seen:{news}/2027';

assert.equal(await bf.reserve(name, 1e-9, 1000, { EXPANSION: 2 }), 'OK');
await assert.rejects(bf.reserve(name, 0.01, 10), /item exists/);
assert.equal(await bf.add(name, 'from node'), true);
assert.deepEqual(await bf.mAdd(name, ['from node', Buffer.from([0, 255])]), [false, true]);
assert.deepEqual(await bf.mExists(name, [Buffer.from([0, 255]), 'b']), [true, false]);
assert.deepEqual(await bf.insert('n', ['a'], { CAPACITY: 5, NONSCALING: true }), [true]);
assert.equal(await bf.card(name), 2);
assert.equal((await bf.info(name)).Capacity, 1000);

assert.equal(await cf.reserve('c', 1000, { BUCKETSIZE: 4 }), 'OK');
assert.deepEqual([await cf.add('c', 'a'), await cf.addNX('c', 'a')], [true, false]);
assert.deepEqual(await cf.insert('c', ['a', 'b']), [true, true]);
assert.deepEqual([await cf.count('c', 'a'), await cf.del('c', 'b')], [2, true]);
assert.equal((await cf.info('c'))['Number of items inserted'], 2);

const binary = client.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer });
for (let cursor = 0; ; ) {
  const { iterator, chunk } = await binary.bf.scanDump(name, cursor);
  if (iterator === 0) break;
  await bf.loadChunk('copy', iterator, chunk);
  cursor = iterator;
}
assert.equal(await bf.exists('copy', 'from node'), true);

const keys = Array.from({ length: 2000 }, (_, number) => `key-${number}`);
assert.ok((await Promise.all(keys.map((key) => bf.add('p', key)))).every((added) => added));
assert.deepEqual(await client.multi().bf.add('p', 'a').del('p').exec(), [true, 1]);
const names = [];
for await (const page of client.scanIterator()) names.push(...page);
assert.deepEqual(names.sort(), ['c', 'copy', 'n', name]);
await client.close();
