/** A learner answers many requests at once, but learns alone. Each waits for what was asked before it. */
export class ReadWriteLock {
  private readonly replies = new Set<Promise<unknown>>();
  private changes: Promise<unknown> = Promise.resolve();

  answering<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.changes.then(work);
    const ended: Promise<unknown> = result.catch(() => {}).then(() => this.replies.delete(ended));
    this.replies.add(ended);
    return result;
  }

  changing<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = Promise.all([this.changes, ...this.replies]).then(work);
    this.changes = result.catch(() => {});
    return result;
  }
}
