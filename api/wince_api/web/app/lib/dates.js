// Calendar dates ("2027-01-08") in a farm's time zone.

import { getSession } from "./api.js";

const RECHECK_HOUR = "05"; // Before the morning's work, so that a capture made during it counts as the recheck.

/** Undefined, which `Intl` reads as the device's zone, if the farm has none. */
export const getFarmTimeZone = (farmName) =>
  getSession().farms.find((farm) => farm.name === farmName)?.time_zone ?? undefined;

/** Return "YYYY-MM-DDTHH:mm:ss". The Swedish locale has the ISO field order. */
const formatWallClock = (time, timeZone) => new Date(time).toLocaleString("sv-SE", { timeZone }).replace(" ", "T");

export const getFarmDate = (time, farmName) => formatWallClock(time, getFarmTimeZone(farmName)).slice(0, 10);

/** Format a calendar date, which has no time zone. */
export const formatDate = (date, options = { dateStyle: "medium" }) =>
  new Date(`${date}T12:00`).toLocaleDateString(undefined, options);

export const formatFarmDate = (time, farmName) => formatDate(getFarmDate(time, farmName));

/** Return the ISO time at which a recheck on `date` is due. */
export function computeRecheckTime(date, farmName) {
  const wallClockMs = Date.parse(`${date}T${RECHECK_HOUR}:00Z`);
  const getOffsetMs = (timeMs) => Date.parse(`${formatWallClock(timeMs, getFarmTimeZone(farmName))}Z`) - timeMs;
  // The offset is evaluated twice, because it may change between the two times.
  return new Date(wallClockMs - getOffsetMs(wallClockMs - getOffsetMs(wallClockMs))).toISOString();
}
