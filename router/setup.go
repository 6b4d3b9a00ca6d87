package router

// Setup is for packages that build on a router, such as saga. It calls change now, and [Router.Run] reports its error
// with the other mistakes in registration. What names the thing that is registered. Change must not call the router.
func (r *Router) Setup(what string, change func() error) { r.register(what, change) }
