// The service worker. It shows push messages, and caches the static files for offline use, but never a farm's data.
// The gateway prepends the constants VERSION and FILES.

addEventListener("install", (event) => {
  event.waitUntil(caches.open(VERSION).then((cache) => cache.addAll(FILES)));
  skipWaiting();
});

addEventListener("activate", (event) => {
  const deleteOldCaches = (names) =>
    Promise.all(names.filter((name) => name !== VERSION).map((name) => caches.delete(name)));
  event.waitUntil(
    caches
      .keys()
      .then(deleteOldCaches)
      .then(() => clients.claim()),
  );
});

addEventListener("fetch", (event) => {
  const url = new URL(event.request.url);
  if (url.origin === location.origin && FILES.includes(url.pathname)) {
    event.respondWith(
      caches.match(url.pathname, { ignoreVary: true }).then((cachedResponse) => cachedResponse ?? fetch(event.request)),
    );
  }
});

addEventListener("push", (event) => {
  const { title, body, tag, link } = event.data.json();
  // `renotify` makes a notification that replaces another with the same tag sound again.
  const options = { body, tag, renotify: !!tag, icon: "/app/icon-192.png", data: { link } };
  event.waitUntil(registration.showNotification(title, options));
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  const url = new URL(`/${new URL(event.notification.data.link, location.origin).hash}`, location.origin).href;
  const openLink = async () => {
    const [client] = await clients.matchAll({ type: "window" });
    return client ? Promise.all([client.focus(), client.navigate(url)]) : clients.openWindow(url);
  };
  event.waitUntil(openLink());
});
