// Each state is loaded in a kernel of its own. This decides which kernels are on the device.

import { sortBy } from "es-toolkit";

/** A state's kernel. `unload` frees its memory, and its next use loads it again. */
interface Tenant {
  unload(): Promise<void>;
}

interface Stay {
  /** Settles once the tenants that make room for this one are unloaded. */
  hasRoom: Promise<unknown>;
  work: Set<Promise<unknown>>;
}

export class Device {
  /** How many tenants it holds at once. */
  places = 1;
  /** The current state's kernel, which is the last to be evicted. */
  favourite?: Tenant;
  private readonly stays = new Map<Tenant, Stay>();
  private lastDeparture: Promise<unknown> = Promise.resolve();

  holds(tenant: Tenant): boolean {
    return this.stays.has(tenant);
  }

  /** The tenant stays until `work` is done. So `work` must not wait for another tenant's. */
  use<Result>(tenant: Tenant, work: () => Promise<Result>): Promise<Result> {
    const stay = this.stays.get(tenant) ?? this.admit(tenant);
    const result = stay.hasRoom.then(work);
    stay.work.add(result);
    return result.finally(() => stay.work.delete(result));
  }

  /** Unloads it once the work that it has now is done. */
  async evict(tenant: Tenant): Promise<void> {
    const stay = this.stays.get(tenant);
    this.stays.delete(tenant);
    if (stay) this.lastDeparture = Promise.allSettled([this.lastDeparture, ...stay.work]).then(() => tenant.unload());
    await Promise.allSettled([this.lastDeparture]);
  }

  private admit(tenant: Tenant): Stay {
    const present = sortBy([...this.stays.keys()], [(other) => Number(other === this.favourite)]);
    const leaving = present.slice(0, Math.max(0, present.length + 1 - this.places));
    for (const other of leaving) void this.evict(other);
    const stay: Stay = { hasRoom: Promise.allSettled([this.lastDeparture]), work: new Set() };
    this.stays.set(tenant, stay);
    return stay;
  }
}
