# Millrace's contract.Check writes this file. It keeps your changes to info and servers.
asyncapi: 3.0.0
x-millrace: 1
info:
  title: shop
  version: "1"
channels:
  order.paid:
    address: order.paid
    messages:
      order.paid.v1:
        $ref: '#/components/messages/order.paid.v1'
  order.placed:
    address: order.placed
    messages:
      order.placed.v1:
        $ref: '#/components/messages/order.placed.v1'
  payment.received:
    address: payment.received
    messages:
      payment.received.v1:
        $ref: '#/components/messages/payment.received.v1'
  replies.reserve:
    address: null
    description: The replies of action reserve. The reply to a command that is done holds the command, as the participant left it.
    messages:
      saga.signal:
        $ref: '#/components/messages/saga.signal'
      stock.reserve.v1:
        $ref: '#/components/messages/stock.reserve.v1'
  saga.shop.checkout:
    address: saga.shop.checkout
    description: The replies to saga checkout. The reply to a command that is done holds the command, as the participant left it.
    messages:
      saga.signal:
        $ref: '#/components/messages/saga.signal'
      stock.reserve.v1:
        $ref: '#/components/messages/stock.reserve.v1'
  settlement.due:
    address: settlement.due
    messages:
      settlement.due.v1:
        $ref: '#/components/messages/settlement.due.v1'
  stock.release:
    address: stock.release
    messages:
      stock.release.v1:
        $ref: '#/components/messages/stock.release.v1'
  stock.reserve:
    address: stock.reserve
    messages:
      stock.reserve.v1:
        $ref: '#/components/messages/stock.reserve.v1'
  wallet.charged:
    address: wallet.charged
    messages:
      wallet.charged.v1:
        $ref: '#/components/messages/wallet.charged.v1'
operations:
  receive.checkout:
    action: receive
    channel:
      $ref: '#/channels/saga.shop.checkout'
    messages:
      - $ref: '#/channels/saga.shop.checkout/messages/saga.signal'
      - $ref: '#/channels/saga.shop.checkout/messages/stock.reserve.v1'
  receive.checkout.order.placed:
    action: receive
    channel:
      $ref: '#/channels/order.placed'
    messages:
      - $ref: '#/channels/order.placed/messages/order.placed.v1'
  receive.checkout.payment.received:
    action: receive
    channel:
      $ref: '#/channels/payment.received'
    messages:
      - $ref: '#/channels/payment.received/messages/payment.received.v1'
  receive.coupon:
    action: receive
    channel:
      $ref: '#/channels/order.paid'
    messages:
      - $ref: '#/channels/order.paid/messages/order.paid.v1'
  receive.inventory:
    action: receive
    channel:
      $ref: '#/channels/order.paid'
    messages:
      - $ref: '#/channels/order.paid/messages/order.paid.v1'
  receive.notification:
    action: receive
    channel:
      $ref: '#/channels/order.paid'
    messages:
      - $ref: '#/channels/order.paid/messages/order.paid.v1'
  receive.reserve:
    action: receive
    channel:
      $ref: '#/channels/stock.reserve'
    messages:
      - $ref: '#/channels/stock.reserve/messages/stock.reserve.v1'
    reply:
      address:
        location: $message.header#/millrace_saga_reply_to
      channel:
        $ref: '#/channels/replies.reserve'
      messages:
        - $ref: '#/channels/replies.reserve/messages/saga.signal'
        - $ref: '#/channels/replies.reserve/messages/stock.reserve.v1'
  receive.reserve.undo:
    action: receive
    channel:
      $ref: '#/channels/stock.release'
    messages:
      - $ref: '#/channels/stock.release/messages/stock.release.v1'
    reply:
      address:
        location: $message.header#/millrace_saga_reply_to
      channel:
        $ref: '#/channels/replies.reserve'
      messages:
        - $ref: '#/channels/replies.reserve/messages/saga.signal'
  receive.settlement:
    action: receive
    channel:
      $ref: '#/channels/settlement.due'
    messages:
      - $ref: '#/channels/settlement.due/messages/settlement.due.v1'
  receive.wallet:
    action: receive
    channel:
      $ref: '#/channels/wallet.charged'
    messages:
      - $ref: '#/channels/wallet.charged/messages/wallet.charged.v1'
  send.order.paid:
    action: send
    channel:
      $ref: '#/channels/order.paid'
    messages:
      - $ref: '#/channels/order.paid/messages/order.paid.v1'
  send.order.placed:
    action: send
    channel:
      $ref: '#/channels/order.placed'
    messages:
      - $ref: '#/channels/order.placed/messages/order.placed.v1'
  send.payment.received:
    action: send
    channel:
      $ref: '#/channels/payment.received'
    messages:
      - $ref: '#/channels/payment.received/messages/payment.received.v1'
  send.settlement.due:
    action: send
    channel:
      $ref: '#/channels/settlement.due'
    messages:
      - $ref: '#/channels/settlement.due/messages/settlement.due.v1'
  send.stock.release:
    action: send
    channel:
      $ref: '#/channels/stock.release'
    messages:
      - $ref: '#/channels/stock.release/messages/stock.release.v1'
  send.stock.reserve:
    action: send
    channel:
      $ref: '#/channels/stock.reserve'
    messages:
      - $ref: '#/channels/stock.reserve/messages/stock.reserve.v1'
    reply:
      channel:
        $ref: '#/channels/saga.shop.checkout'
      messages:
        - $ref: '#/channels/saga.shop.checkout/messages/saga.signal'
        - $ref: '#/channels/saga.shop.checkout/messages/stock.reserve.v1'
  send.wallet.charged:
    action: send
    channel:
      $ref: '#/channels/wallet.charged'
    messages:
      - $ref: '#/channels/wallet.charged/messages/wallet.charged.v1'
components:
  messages:
    order.paid.v1:
      name: order.paid
      contentType: application/json
      x-millrace:
        topic: order.paid
        version: 1
        sent: true
      payload:
        type: object
        required: [campaign, cents, id, quantity, sku]
        properties:
          campaign:
            type: string
          cents:
            type: integer
            format: int64
          id:
            type: string
          quantity:
            type: integer
            format: int64
          sku:
            type: string
    order.placed.v1:
      name: order.placed
      contentType: application/json
      x-millrace:
        topic: order.placed
        version: 1
        sent: true
      payload:
        type: object
        required: [campaign, cents, id, quantity, sku]
        properties:
          campaign:
            type: string
          cents:
            type: integer
            format: int64
          id:
            type: string
          quantity:
            type: integer
            format: int64
          sku:
            type: string
    payment.received.v1:
      name: payment.received
      contentType: application/json
      x-millrace:
        topic: payment.received
        version: 1
        sent: true
      payload:
        type: object
        required: [cents, id, order_id]
        properties:
          cents:
            type: integer
            format: int64
          id:
            type: string
          order_id:
            type: string
    saga.shop.checkout.state.v1:
      name: checkout
      summary: The state of saga checkout. It is stored, and never sent.
      contentType: application/json
      x-millrace:
        topic: saga.shop.checkout
        version: 1
        state: true
      payload:
        type: object
        required: [order]
        properties:
          order:
            type: object
            required: [campaign, cents, id, quantity, sku]
            properties:
              campaign:
                type: string
              cents:
                type: integer
                format: int64
              id:
                type: string
              quantity:
                type: integer
                format: int64
              sku:
                type: string
          payment:
            type:
              - object
              - "null"
            required: [cents, id, order_id]
            properties:
              cents:
                type: integer
                format: int64
              id:
                type: string
              order_id:
                type: string
        x-always-sent: [payment]
    saga.signal:
      name: saga.signal
      summary: A refusal, or the reply to an undo. It has no payload.
      headers:
        type: object
        properties:
          millrace_saga_call:
            type: string
            description: As in the command or the undo.
          millrace_saga_event:
            type: string
            enum: [done, refused]
          millrace_saga_reason:
            type: string
            description: Why the participant refused.
    settlement.due.v1:
      name: settlement.due
      contentType: application/json
      x-millrace:
        topic: settlement.due
        version: 1
        sent: true
      payload:
        type: string
        format: date-time
    stock.release.v1:
      name: stock.release
      contentType: application/json
      x-millrace:
        topic: stock.release
        version: 1
        sent: true
      payload:
        type: object
        required: [campaign, cents, id, quantity, sku]
        properties:
          campaign:
            type: string
          cents:
            type: integer
            format: int64
          id:
            type: string
          quantity:
            type: integer
            format: int64
          sku:
            type: string
    stock.reserve.v1:
      name: stock.reserve
      contentType: application/json
      x-millrace:
        topic: stock.reserve
        version: 1
        sent: true
      payload:
        type: object
        required: [campaign, cents, id, quantity, sku]
        properties:
          campaign:
            type: string
          cents:
            type: integer
            format: int64
          id:
            type: string
          quantity:
            type: integer
            format: int64
          sku:
            type: string
    wallet.charged.v1:
      name: wallet.charged
      contentType: application/json
      x-millrace:
        topic: wallet.charged
        version: 1
        sent: true
      payload:
        type: object
        required: [cents, id, order_id]
        properties:
          cents:
            type: integer
            format: int64
          id:
            type: string
          order_id:
            type: string
