const page = document.getElementById("api");

SwaggerUIBundle({
  domNode: page,
  url: page.dataset.schema,
  deepLinking: true,
  validatorUrl: null,
  // Lets someone who is logged in to the admin try a route with no key.
  requestInterceptor(request) {
    request.headers[page.dataset.csrfHeader] = page.dataset.csrf;
    return request;
  },
});
