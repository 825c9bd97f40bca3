// An application on pg-boss or Graphile Worker. `tests/support/job_tables.py` says what its commands do.
const { Pool } = require("pg");
const [framework, connectionString, commands] = process.argv.slice(2);
const pool = new Pool({ connectionString });

async function perform({ n, replacedBy }) {
  if (replacedBy) await pool.query("SELECT graphile_worker.add_job('work', $1, job_key := 'k', run_at := 'infinity')", [replacedBy]);
  const { rows } = await pool.query("SELECT FROM outage");
  if (rows.length) throw new Error(n % 3 ? `Timeout after ${n} s` : "Card declined");
  await pool.query("INSERT INTO ran VALUES ($1)", [n]);
}

async function pgBoss() {
  const exported = require(framework);
  const boss = new (exported.PgBoss ?? exported)({ connectionString, supervise: false, schedule: false });
  await boss.start();
  return {
    async install() {
      await boss.createQueue("work");
      await boss.createQueue("unique", { policy: "stately" });
      await boss.createQueue("dead");
      await boss.createQueue("lettered", { deadLetter: "dead" });
    },
    enqueue: ({ n, key, queue }) =>
      boss.send(queue ?? (key ? "unique" : "work"), { n }, { retryLimit: 0, ...(key && { singletonKey: key }) }),
    async work(queues) {
      for (const queue of queues ?? ["work", "unique", "lettered"]) {
        const id = await boss.work(queue, { pollingIntervalSeconds: 0.5 }, ([job]) => perform(job.data));
        const open = "SELECT FROM pgboss.job WHERE name = $1 AND state <= 'active'";
        while ((await pool.query(open, [queue])).rows.length) {
          boss.notifyWorker(id);
          await new Promise((resolve) => setTimeout(resolve, 10));
        }
      }
    },
    async failTogether(queue) {
      await boss.fail(queue, (await boss.fetch(queue, { batchSize: 99 })).map((job) => job.id));
    },
    retry: (ids) => boss.retry("work", ids),
    maintain: () => boss.maintain(),
    redrive: () => boss.redrive("dead"),
  };
}

async function graphileWorker() {
  const { Logger, makeWorkerUtils, runOnce } = require("graphile-worker");
  const options = { connectionString, logger: new Logger(() => () => {}) };
  const utils = await makeWorkerUtils(options);
  return {
    install: () => utils.migrate(),
    enqueue: ({ key, ...payload }) =>
      utils.addJob("work", payload, { maxAttempts: 1, jobKey: key, queueName: payload.n % 2 ? "odd" : undefined }),
    async work() {
      // It does not wait until the last job's end is stored, and would close a pool of its own before that.
      await runOnce({ logger: options.logger, pgPool: pool, taskList: { work: perform } });
      while (pool.idleCount < pool.totalCount || pool.waitingCount) await new Promise((done) => setTimeout(done, 10));
    },
    // Its JavaScript rescheduleJobs ignores a zero.
    retry: (ids) => pool.query("SELECT graphile_worker.reschedule_jobs($1, run_at := now(), attempts := 0)", [ids]),
    clean: () => utils.cleanup({ tasks: ["GC_TASK_IDENTIFIERS", "GC_JOB_QUEUES"] }),
  };
}

(async () => {
  const app = await (framework.startsWith("pg-boss") ? pgBoss() : graphileWorker());
  for (const [command, argument] of JSON.parse(commands)) await app[command](argument);
  process.exit(0);
})();
