const { FlowProducer, Queue, Worker } = require("bullmq");
const Redis = require("ioredis");

const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
const queue = new Queue("work", { connection });
const OPTIONS = [{}, { priority: 3 }, { lifo: true, removeOnFail: { age: 86400 } }, { removeOnComplete: true }];

async function charge({ data: { number } }) {
  if (await connection.exists("test:slow")) await new Promise(() => {});
  if (await connection.exists("test:broken")) {
    throw new Error(number % 2 ? `No such user ${number}` : `Timeout after ${number} s`);
  }
  await connection.rpush("test:ran", number);
}

const commands = {
  async enqueue(count) {
    for (let number = 0; number < count; number++) {
      await queue.add("Charge", { number, name: "Zoë" }, OPTIONS[number % OPTIONS.length]);
    }
  },
  add: (options) => queue.add("Charge", { number: 0 }, JSON.parse(options)),
  // One parent for each way in which a child's failure can bear on it.
  async flows(only) {
    const flows = new FlowProducer({ connection });
    const job = (number, opts) => ({ name: "Charge", queueName: "work", data: { number }, opts: { jobId: `j${number}`, ...opts } });
    const ways = [[100, {}], [200, { failParentOnFailure: true }], [300, { ignoreDependencyOnFailure: true }]];
    for (const [number, opts] of ways) {
      if (!only || only == number) await flows.add({ ...job(number), children: [job(number + 1, opts)] });
    }
  },
  async work() {
    new Worker("work", charge, { connection });
    await new Promise(() => {});
  },
  async retry(...ids) {
    for (const id of ids.length ? ids : await connection.zrange("bull:work:failed", 0, -1)) {
      await (await queue.getJob(id)).retry();
    }
  },
  retry_in_bulk: () => queue.retryJobs(),
  pause: () => queue.pause(),
};

const [command, ...rest] = process.argv.slice(2);
queue.waitUntilReady().then(() => commands[command](...rest)).then(() => process.exit(0));
