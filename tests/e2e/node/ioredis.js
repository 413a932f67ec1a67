// node ioredis.js PORT TOKEN
import assert from 'node:assert/strict';
import { once } from 'node:events';
import Redis from 'ioredis';

const [port, password] = process.argv.slice(2);
const client = new Redis({
  host: '127.0.0.1',
  port: Number(port),
  password,
  connectionName: 'me',
  retryStrategy: null,
});
// It is ready once INFO says that the server is not loading.
await once(client, 'ready');
const name = 'seen:{news}/2027';

assert.equal(await client.call('BF.RESERVE', name, 1e-9, 1000), 'OK');
assert.deepEqual(await client.call('BF.MADD', name, 'from node', 'from node'), [1, 0]);
await assert.rejects(client.call('CF.ADD', name, 'a'), /WRONGTYPE/);

const pipeline = client.pipeline();
for (let number = 0; number < 2000; ++number) pipeline.call('CF.ADD', 'c', `key-${number}`);
assert.deepEqual(await pipeline.exec(), Array(2000).fill([null, 1]));
assert.deepEqual(await client.multi().call('CF.DEL', 'c', 'key-7').type('c').exec(), [
  [null, 1],
  [null, 'MBbloomCF'],
]);
assert.deepEqual((await client.scanStream().toArray()).flat().sort(), ['c', name]);
assert.equal(await client.quit(), 'OK');
