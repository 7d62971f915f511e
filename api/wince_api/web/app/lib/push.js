// This browser's Web Push subscription.

import { buildQuery, getJson, sendJson } from "./api.js";

/** False without HTTPS, and on an iPhone unless the app is on the home screen. */
export const isPushSupported = () => "PushManager" in window && "serviceWorker" in navigator;

export async function getPushSubscription() {
  const registration = isPushSupported() ? await navigator.serviceWorker.getRegistration() : null;
  return (await registration?.pushManager.getSubscription()) ?? null;
}

const registerSubscription = (subscription) => sendJson("PUT", "/push/subscription", subscription.toJSON());

/** Must be called from a user gesture, which Safari requires for the permission prompt. */
export async function enablePush() {
  if ((await Notification.requestPermission()) !== "granted")
    throw new Error("Notifications are blocked. Allow them for this site in the browser's settings, and try again.");
  const [{ public_key }, { pushManager }] = await Promise.all([getJson("/push/key"), navigator.serviceWorker.ready]);
  const subscription = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: public_key });
  await registerSubscription(subscription).catch(async (error) => {
    await subscription.unsubscribe(); // Otherwise the settings would show notifications as enabled.
    throw error;
  });
}

export async function disablePush() {
  const subscription = await getPushSubscription();
  if (!subscription) return;
  await subscription.unsubscribe();
  // If this request fails, the server drops the subscription when the push service next rejects it.
  await sendJson("DELETE", `/push/subscription${buildQuery({ endpoint: subscription.endpoint })}`).catch(() => {});
}

/** Bind an existing subscription to the current key. A browser may also have replaced its endpoint. */
export async function renewPushSubscription() {
  const subscription = await getPushSubscription();
  if (subscription) await registerSubscription(subscription);
}
