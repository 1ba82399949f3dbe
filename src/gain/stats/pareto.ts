/** The points that no other matches or beats in both cost and value while beating it in one. Cheapest first. */
export function paretoFrontier<Point extends { cost: number; value: number }>(points: readonly Point[]): Point[] {
  const isBeaten = (own: Point): boolean =>
    points.some(({ cost, value }) => cost <= own.cost && value >= own.value && (cost < own.cost || value > own.value));
  return points.filter((point) => !isBeaten(point)).sort((a, b) => a.cost - b.cost);
}
